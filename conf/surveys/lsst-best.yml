# The HOG paper's single LSST exposure: the one of the 100 with the best seeing.
extends: lsst10
simulation:
  exposures: {stack: best}
