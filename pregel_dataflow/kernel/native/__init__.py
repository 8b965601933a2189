"""Runs compiled programs. Nothing here needs the compiler, so a worker starts quickly."""
