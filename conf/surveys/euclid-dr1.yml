# Euclid DR1's MER mosaics and catalogues, with the selection of its lens search (arXiv:2611.15883).
extends: euclid-q1
ingest:
  size: null
  usual_size: 10arcsec
  # The archive's cutouts lack MAGZERO.
  usual_zero_points: {VIS: 24.5, NIR-Y: 29.8, NIR-J: 30.1, NIR-H: 30.0}
  # In Spark's SQL, NaN is greater than any number.
  cuts:
    - vis_det = 1
    - mu_max > 15 AND NOT isnan(mu_max)
    - mumax_minus_mag > -2.6 AND NOT isnan(mumax_minus_mag)
    # I < 23 or H < 22.5, in µJy.
    - (flux_detection_total > 2.29087 AND NOT isnan(flux_detection_total))
      OR (flux_h_templfit > 3.63078 AND NOT isnan(flux_h_templfit))
