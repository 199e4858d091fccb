"""Catalogues and labels, and matching by position."""
