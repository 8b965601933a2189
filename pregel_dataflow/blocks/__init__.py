"""Graphs as given, and their division into blocks."""
