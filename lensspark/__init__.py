"""Find strong gravitational lenses in survey images, on Apache Spark."""
