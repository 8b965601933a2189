"""All that touches Spark's sessions, private classes and error texts."""
