"""Conversions from and to the graphs of other libraries, none of which this package requires."""
