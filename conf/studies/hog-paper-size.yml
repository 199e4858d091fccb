# The HOG paper's Figures 7 to 9: AUC and time against the size of the training set.
extends: hog-paper-mocks
each:
  set: {descriptor: {orientations: 5, cell: 5, block: 4}, C: 10}
  sweep: {train_size: [1000, 4000, 16000]}
variants:
  lsst10: {train: [lsst10], test: lsst10-test}
  lsst10 no lens light: {train: [lsst10-no-lens-light], test: lsst10-no-lens-light-test}
  lsst-best: {train: [lsst-best], test: lsst-best-test}
  lsst-best no lens light: {train: [lsst-best-no-lens-light], test: lsst-best-no-lens-light-test}
plots:
  training-size: {kind: sweep, x: train_size}
