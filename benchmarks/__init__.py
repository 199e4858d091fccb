"""Speed measurements, each beside the way a competent user would otherwise do the work."""
