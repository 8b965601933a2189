"""Saves a run between supersteps, and continues it. docs/reference/formats.md describes the format."""
