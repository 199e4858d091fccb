# Hyper Suprime-Cam's coadd patches, and tables from its database.
ingest:
  usual_size: 10arcsec
  usual_zero_points: 27.0
  tile_names: '^calexp-HSC-(?P<band>[GRIZY])2?-(?P<tile>\d+-\d+(,|%2C|_)\d+)\.fits'
  cuts:
    # Leaves out blends that were split, and the second copy where patches overlap.
    - isprimary
    # The search of PDR3 (arXiv:2503.07733), in arcseconds.
    - i_kronflux_radius > 0.8 AND NOT isnan(i_kronflux_radius)
