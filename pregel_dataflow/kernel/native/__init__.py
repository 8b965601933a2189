"""Programs as machine code: the loops around them, and how those are built and run."""
