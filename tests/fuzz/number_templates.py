"""Templates, as in `templates.py`, for Decimals, complex numbers, `math` and operators on subclasses."""

TEMPLATES = {}
