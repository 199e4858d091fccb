"""Pixels: the cutout batch, file readers, stretches and descriptors."""
