"""Writing a table: one writer at a time, in commits that each leave it whole."""
