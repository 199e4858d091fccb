# The HOG paper's Figures 4, 5, 10 and 12, with polar HOG beside it. HOG's settings are the paper's
# where it gives them, and else the best of hog-paper-grid. The paper centres no stamp.
extends: hog-paper-mocks
variants:
  lsst10:
    {train: [lsst10], test: lsst10-test, set: &lsst10 {descriptor: {orientations: 3, cell: 3, block: 4}, C: 10, max_offset: 0}}
  lsst10 no lens light: {train: [lsst10-no-lens-light], test: lsst10-no-lens-light-test, set: *lsst10}
  lsst10 polar-hog: {train: [lsst10], test: lsst10-test, model: polar-hog}
  lsst-best:
    {train: [lsst-best], test: lsst-best-test, set: &best {descriptor: {orientations: 5, cell: 5, block: 4}, C: 10, max_offset: 0}}
  lsst-best no lens light: {train: [lsst-best-no-lens-light], test: lsst-best-no-lens-light-test, set: *best}
  lsst-best polar-hog: {train: [lsst-best], test: lsst-best-test, model: polar-hog}
  hst:
    {train: [hst], test: hst-test, set: &hst {descriptor: {orientations: 9, cell: 16, block: 4}, C: 1, max_offset: 0}}
  hst polar-hog: {train: [hst], test: hst-test, model: polar-hog}
  hst no lens light: {train: [hst-no-lens-light], test: hst-no-lens-light-test, set: *hst}
plots:
  roc: {kind: roc}
  purity: {kind: purity}
  einstein-radius: {kind: scores, x: einstein_radius, variants: [hst, lsst10, lsst-best]}
  magnification: {kind: scores, x: magnification, variants: [hst, lsst10, lsst-best]}
