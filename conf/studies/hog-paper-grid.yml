# The HOG paper's Table 1 and Figure 6: descriptor settings and C, by cross-validation.
extends: hog-paper-mocks
each: {train: [hst-tuning], test: hst-tuning, folds: 2}
variants:
  hst 9/16/4:
    set: {descriptor: {orientations: 9, cell: 16, block: 4}, rotations: 1}
    sweep: {C: [0.1, 1, 10, 100]}
  hst 9/24/3: {set: {descriptor: {orientations: 9, cell: 24, block: 3}, rotations: 1}}
  hst 9/16/1: {set: {descriptor: {orientations: 9, cell: 16, block: 1}, rotations: 1}}
  hst 7/16/4: {set: {descriptor: {orientations: 7, cell: 16, block: 4}, rotations: 1}}
  hst 5/16/4: {set: {descriptor: {orientations: 5, cell: 16, block: 4}, rotations: 1}}
  hst 9/32/4: {set: {descriptor: {orientations: 9, cell: 32, block: 4}, rotations: 1}}
  lsst10 grid:
    train: [lsst10-tuning]
    test: lsst10-tuning
    set: {C: 10}
    sweep: {descriptor.orientations: [3, 5], descriptor.cell: [3, 5], descriptor.block: [2, 4]}
  lsst10:
    train: [lsst10-tuning]
    test: lsst10-tuning
    set: {descriptor: {orientations: 3, cell: 5, block: 4}}
    sweep: {C: [0.1, 1, 10, 100, 1000]}
  lsst-best:
    train: [lsst-best-tuning]
    test: lsst-best-tuning
    set: {descriptor: {orientations: 5, cell: 5, block: 4}}
    sweep: {C: [0.1, 1, 10, 100, 1000]}
plots:
  regularisation: {kind: sweep, x: C}
