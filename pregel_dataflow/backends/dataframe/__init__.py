"""The runner for Spark Connect, which has only DataFrames."""
