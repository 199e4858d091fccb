# As hst, with the central galaxy perfectly removed from both classes.
extends: hst
simulation:
  deflectors: {light: false}
