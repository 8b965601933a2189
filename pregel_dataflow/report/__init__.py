"""Runs shown to people."""
