"""Measurements against GraphX, GraphFrames, SciPy and hand-written loops. See docs/performance.md."""
