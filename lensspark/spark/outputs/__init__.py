"""Writing a table, in commits that each leave it whole."""
