"""Turns a pattern into a vertex program. `docs/design.md` describes the method."""
