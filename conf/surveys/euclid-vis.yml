# Euclid Q1 VIS mosaics, in ADU/s. The noise, its correlation and the PSF match released images.
simulation:
  band: VIS
  wavelength: 720
  size: 100
  pixel_scale: 0.1
  zero_point: 24.6
  psf: {fwhm: 0.165, beta: 2.0, scatter: 0.04}
  exposures:
    count: 4
    seconds: 566
    gain: 2.8
    read_noise: 4.2
    sky: 22.3
    sky_scatter: 0.25
    correlation: 0.22

  deflectors:
    velocity_dispersion: [180, 330]
    redshift: [0.2, 0.9]
    axis_ratio: [0.45, 1.0]
    sersic_index: [2.5, 5]
    off_centre: 0.05
  sources:
    redshift: [1.2, 3.5]
    magnitude: [23, 26]
    radius: [0.06, 0.35]
  neighbours: {density: 130, magnitude: [18.5, 26.5], stars: 0.03, satellites: 0.6}
  non_lenses: {elliptical: 35, spiral: 20, ring: 10, merger: 10, edge_on: 10, ordinary: 15}
