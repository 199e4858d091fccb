# HST's drizzled images: the pipeline's, and the mosaics of a visit or a sky cell. Single exposures
# and `total` images are left out. Where both are there, `drc` beats `drz`.
ingest:
  usual_size: 10arcsec
  tile_names: >-
    (?x) ^(?P<tile> [iju][a-z0-9]{8} | hst_(\d+_\w\w|skycell-p\d+x\d+y\d+)_[a-z0-9]+_[a-z0-9]+ )
    ( _(?P<band>f\d+[a-z]+) _([a-z0-9]{6}|all|coarse-all) )?
    _dr(z|(?P<version>c)) \.fits

# The HOG paper's HST mocks (its section 2.1): F606W, as deep as the Hubble Ultra Deep Field.
# The LSST surveys extend this section, so all six show the same systems.
simulation:
  band: F606W
  wavelength: 590
  size: 300
  pixel_scale: 0.03
  zero_point: 26.5
  psf: {fwhm: 0.09}
  exposures: {count: 112, seconds: 1200, read_noise: 3, sky: 22.5}

  deflectors:
    velocity_dispersion: [200, 320]
    redshift: [0.2, 0.7]
    axis_ratio: [0.5, 1.0]
    radius_kpc: 4.5
    shear: 0
    misalignment: 0
  sources:
    redshift: 2
    box: 2
    # Galaxies of magnitude 20 to 22 and radius 0.3″ to 0.7″, moved from z = 0.45 to z = 2.
    magnitude: [24, 26]
    radius: [0.2, 0.5]
  neighbours: {density: 600, magnitude: [20, 29]}
  # The paper keeps every system, however faint its arc.
  visibility: {magnification: 0, snr: 0, contrast: 0}
