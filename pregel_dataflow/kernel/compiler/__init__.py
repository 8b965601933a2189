"""Turns a program into machine code with Numba. Imported only when the cache has no code for it."""
