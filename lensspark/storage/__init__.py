"""Tables as files: their schemas, and reading, writing and committing them without a JVM."""
