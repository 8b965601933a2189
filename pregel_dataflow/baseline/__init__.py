"""The MapReduce baseline: one Beam pipeline for each stage, and nothing kept in memory between them."""

import logging

# On import, Beam logs that it has no BigQuery client. Without a handler, that would also configure the user's logging.
logging.root.addHandler(_quiet := logging.NullHandler())
try:
    import apache_beam  # noqa: F401
finally:
    logging.root.removeHandler(_quiet)
