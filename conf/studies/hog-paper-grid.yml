# The HOG paper's Table 1 and Figure 6: descriptor settings and C, by cross-validation.
extends: hog-paper-mocks
each: {train: [hst-tuning], test: hst-tuning, folds: 2}
variants:
  hst 9/16/4:
    set: {descriptor: {orientations: 9, cell: 16, block: 4}, rotations: 1}
    sweep: {C: [0.1, 1, 10]}
  hst 9/24/3: {set: {descriptor: {orientations: 9, cell: 24, block: 3}, rotations: 1, C: 10}}
  hst 9/16/1: {set: {descriptor: {orientations: 9, cell: 16, block: 1}, rotations: 1, C: 10}}
  hst 7/16/4: {set: {descriptor: {orientations: 7, cell: 16, block: 4}, rotations: 1, C: 10}}
  hst 5/16/4: {set: {descriptor: {orientations: 5, cell: 16, block: 4}, rotations: 1, C: 10}}
  hst 9/32/4: {set: {descriptor: {orientations: 9, cell: 32, block: 4}, rotations: 1, C: 10}}
  lsst10 3 bins:
    train: [lsst10-tuning]
    test: lsst10-tuning
    set: {descriptor.orientations: 3, C: 10}
    sweep: {descriptor.cell: [3, 5], descriptor.block: [2, 4]}
  lsst10 5/5/4:
    train: [lsst10-tuning]
    test: lsst10-tuning
    set: {descriptor: {orientations: 5, cell: 5, block: 4}}
    sweep: {C: [0.1, 10, 1000]}
  lsst-best 5/5/4:
    train: [lsst-best-tuning]
    test: lsst-best-tuning
    set: {descriptor: {orientations: 5, cell: 5, block: 4}}
    sweep: {C: [0.01, 0.1, 10]}
plots:
  regularisation: {kind: sweep, x: C}
