"""Runs compiled programs. Nothing here needs Numba, so a worker or a cached program starts quickly."""
