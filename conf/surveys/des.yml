# The Dark Energy Survey's coadd tiles, and its `main` catalogue.
ingest:
  usual_size: 10arcsec
  usual_zero_points: 30.0
  tile_names: '^(?P<tile>DES\d{4}[+-]\d{4})_(?P<version>r\d+p\d+)_(?P<band>[grizY])\.fits'
  # The search of Jacobs et al. (MNRAS 484, 5330). A magnitude that was not measured is 99.
  cuts:
    - mag_auto_g - mag_auto_i BETWEEN 1.8 AND 5
    - mag_auto_g - mag_auto_r BETWEEN 0.6 AND 3
    - mag_auto_g > 20 AND mag_auto_r > 19 AND mag_auto_i > 18.2
