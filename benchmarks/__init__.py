"""Measurements against GraphX, GraphFrames, Spark SQL and NetworKit. docs/performance.md has the method."""
