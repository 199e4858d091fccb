# The HOG paper's six data sets, at its size. The hog-paper studies extend this file.
tables:
  hst: {simulate: {survey: hst, count: 20000, seed: 1}}
  hst-test: {simulate: {survey: hst, count: 2000, seed: 2}}
  hst-no-lens-light: {simulate: {survey: hst-no-lens-light, count: 20000, seed: 1}}
  hst-no-lens-light-test: {simulate: {survey: hst-no-lens-light, count: 2000, seed: 2}}
  lsst10: {simulate: {survey: lsst10, count: 20000, seed: 1}}
  lsst10-test: {simulate: {survey: lsst10, count: 2000, seed: 2}}
  lsst10-no-lens-light: {simulate: {survey: lsst10-no-lens-light, count: 20000, seed: 1}}
  lsst10-no-lens-light-test: {simulate: {survey: lsst10-no-lens-light, count: 2000, seed: 2}}
  lsst-best: {simulate: {survey: lsst-best, count: 20000, seed: 1}}
  lsst-best-test: {simulate: {survey: lsst-best, count: 2000, seed: 2}}
  lsst-best-no-lens-light: {simulate: {survey: lsst-best-no-lens-light, count: 20000, seed: 1}}
  lsst-best-no-lens-light-test: {simulate: {survey: lsst-best-no-lens-light, count: 2000, seed: 2}}
  # Settings are chosen on these, and never on the test sets.
  hst-tuning: {simulate: {survey: hst, count: 4000, seed: 3}}
  lsst10-tuning: {simulate: {survey: lsst10, count: 10000, seed: 3}}
  lsst-best-tuning: {simulate: {survey: lsst-best, count: 10000, seed: 3}}
