# As lsst-best, with the central galaxy perfectly removed from both classes.
extends: lsst-best
simulation:
  deflectors: {light: false}
