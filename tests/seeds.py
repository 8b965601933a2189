import os


def seeds(count):
    """The quick suite takes a third of them, and `make test-slow` all."""
    return range(count if os.environ.get("ALL_SEEDS") else min(count, max(4, count // 3)))
