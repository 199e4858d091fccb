# Ring medians and logistic regression. It hardly sees arcs, so it is the baseline to beat: what it
# scores comes from the galaxies' brightness, size and colour. hog.yml explains the other keys.
descriptor:
  kind: radial-profile
  rings: 20               # of equal width; fewer where they would be narrower than a pixel
C: 10.0
rotations: 1              # a quarter turn does not change the features
