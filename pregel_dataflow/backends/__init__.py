"""Backends keep blocks and move messages. The semantics live in the kernel and the engine."""
