# Euclid Q1's MER mosaics and catalogues, with the selection of the Q1 lens search.
ingest:
  bands: VIS
  size: 10arcsec
  tile_names: '^EUC_MER_BGSUB-MOSAIC-(?P<band>.+?)_TILE(?P<tile>\d+)-[0-9A-Fa-f]+_(?P<version>\d{8}T[\d.]+)Z[\d_.]*\.fits'
  cuts: >-
    flux_vis_1fwhm_aper > 0 AND gaia_id IS NULL AND vis_det = 1 AND spurious_prob < 0.2
    AND segmentation_area > 200 AND flux_detection_total >= 3.63078
    AND mumax_minus_mag >= -2.6 AND mu_max >= 15
