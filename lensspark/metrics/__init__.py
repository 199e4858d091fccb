"""Curves and summary figures, from counts."""
