"""Graphs from files, and results to files."""
