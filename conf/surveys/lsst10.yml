# The HOG paper's ten-year LSST stack: 100 g-band exposures, all at the seeing of the worst.
extends: hst
# Only the mocks are inherited. The preset `rubin` reads real coadds.
ingest: null
simulation:
  band: g
  wavelength: 480
  size: 45
  pixel_scale: 0.18
  zero_point: 28.3
  psf: {fwhm: 0.77, scatter: 0.2}
  exposures: {count: 100, seconds: 30, read_noise: 10, sky: 21.7, sky_scatter: 0.3, stack: worst}
