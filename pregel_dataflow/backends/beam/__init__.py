"""The MapReduce baseline: one Beam pipeline for each stage, and nothing kept in memory between them."""
