# As lsst10, with the central galaxy perfectly removed from both classes.
extends: lsst10
simulation:
  deflectors: {light: false}
