# Polar HOG and logistic regression: gradients measured from the radial direction, ring by ring.
# hog.yml explains the keys that are left out here.
descriptor:
  kind: polar-hog
  max_shift: 2.5          # pixels within which the galaxy's peak is put exactly at the middle
  ring_growth: 0.14       # a ring's width as a share of its radius, where that exceeds a pixel
  sectors: 32             # samples around each ring; a multiple of 16 for three scales
  scales: 3               # each has half the rings and sectors of the one before
  softening: 0.01         # features are arcsinh(statistic / softening)
C: 0.03
rotations: 1              # a quarter turn does not change the features
