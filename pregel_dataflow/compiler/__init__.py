"""Turns Python into machine code, and calls it. It knows nothing of graphs. docs/design.md says how."""
