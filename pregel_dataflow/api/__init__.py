"""`Graph`, `run` and `Result`: the one layer that knows both the runtime and what surrounds it."""
