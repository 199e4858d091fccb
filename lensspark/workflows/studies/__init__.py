"""The parts of `study`: its file, its runs, and its results."""
