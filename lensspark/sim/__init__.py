"""Mock lenses and their look-alikes: mass, light, populations, observing and painting."""
