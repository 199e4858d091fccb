# Rubin's deep coadds, from Data Preview 1 on, in nJy.
ingest:
  usual_size: 10arcsec
  usual_zero_points: 31.4
  tile_names: '^deep_coadd_(?P<tile>\d+_\d+)_(?P<band>[ugrizy])_(?P<version>lsst_cells_v\d+)'
