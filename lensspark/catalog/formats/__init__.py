"""Readers of tabular files, one for each format."""
