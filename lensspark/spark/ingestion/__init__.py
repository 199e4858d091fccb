"""From tiles, stamp files or tables of arrays to cutout rows, doing only what is new."""
