# The DESI Legacy Imaging Surveys' bricks, in nanomaggies, and their Tractor or sweep catalogues.
ingest:
  # Only part of the south has i. The WISE bands lie on another grid.
  bands: g,r,z
  usual_size: 10arcsec
  usual_zero_points: {g: 22.5, r: 22.5, i: 22.5, z: 22.5}
  tile_names: '^legacysurvey-(?P<tile>\d{4}[pm]\d{3})-image-(?P<band>[griz])\.fits'
  cuts:
    # Where bricks overlap, both Tractor files list the object.
    - brick_primary
    # z < 20, as in the search of DR10 (arXiv:2508.20087).
    - flux_z > 10 AND NOT isnan(flux_z)
