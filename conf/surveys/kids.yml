# The Kilo-Degree Survey's coadds and multi-band catalogues, and mocks of DR4's r band.
ingest:
  bands: r
  usual_size: 101
  tile_names: '^KiDS_DR(?P<version>\d\.\d)_(?P<tile>[\d.]+_-?[\d.]+)_(?P<band>[ugr]|i2?)_sci\.fits'
  # The searches' bright galaxies (Li et al., ApJ 899, 30), as TEGLIE's code selects them.
  cuts:
    - flag < 4
    - imaflags_iso = 0
    - sg2dphot = 0
    - mag_auto BETWEEN 0 AND 21

# The deflectors are luminous red galaxies, as in the KiDS lens searches.
simulation:
  band: r
  wavelength: 620
  size: 41
  pixel_scale: 0.214
  # ADU/s, which gives the measured noise of 0.02 at the survey's depth of 25.0 (5σ in 2″).
  zero_point: 24.8
  psf: {fwhm: 0.68, beta: 3.0, scatter: 0.13}
  exposures:
    count: 5
    seconds: 360
    gain: 2.5
    read_noise: 5
    sky: 20.3
    sky_scatter: 0.3
    correlation: 0.14

  deflectors:
    velocity_dispersion: [220, 370]
    redshift: [0.2, 0.55]
    axis_ratio: [0.55, 1.0]
    sersic_index: [2.5, 5]
    radius_kpc: 7
    off_centre: 0.15
  sources:
    redshift: [1, 3]
    magnitude: [23, 25.5]
    radius: [0.1, 0.5]
    caustic_margin: 0.4
  neighbours: {density: 70, magnitude: [18, 26], stars: 0.05, satellites: 1.0}
  non_lenses: {elliptical: 35, spiral: 15, ring: 5, merger: 10, edge_on: 10, ordinary: 25}
