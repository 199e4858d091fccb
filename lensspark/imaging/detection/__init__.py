"""Finding the galaxies in a tile that came with no catalogue, with sep."""
