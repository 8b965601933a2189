"""Templates, as in `templates.py`, for the methods of texts and times, and for formatting."""

TEMPLATES = {}
