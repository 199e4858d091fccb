# JWST's stage 3 mosaics. Single exposures and segmentation maps are left out.
ingest:
  usual_size: 10arcsec
  tile_names: '^(?P<tile>jw\d{5}-[oca]\d+_t\d+(-epoch\d)?_[a-z]+)_(clear-|f\d+w2?-(?=f\d))?(?P<band>f\d+[wmn]2?)(-[a-z0-9]+)*_i2d\.fits'
