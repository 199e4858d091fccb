# As euclid-q1, for IRSA's HATS copy of the catalogue: names start with `mer_`, and -99 is null.
extends: euclid-q1
ingest:
  cuts: >-
    mer_flux_vis_1fwhm_aper > 0 AND NOT isnan(mer_flux_vis_1fwhm_aper)
    AND (mer_gaia_id IS NULL OR mer_gaia_id = -99) AND mer_vis_det = 1
    AND mer_spurious_prob < 0.2 AND mer_segmentation_area > 200
    AND mer_flux_detection_total >= 3.63078 AND NOT isnan(mer_flux_detection_total)
    AND mer_mumax_minus_mag BETWEEN -2.6 AND 99 AND mer_mu_max BETWEEN 15 AND 99
