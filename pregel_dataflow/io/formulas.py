"""Keeps text in a CSV file from being a spreadsheet's formula, in a way that reading can undo."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

LIVE = r"^[=+\-@\t\r]"
DEFUSED = r"^'+[=+\-@\t\r]"
_NUMBER = r"^[+-][0-9]+(\.[0-9]+)?$"


def defused(text: pa.Array) -> tuple[pa.Array, int]:
    """Also how many cells got a '. Text that already looks defused gets another, so that distinct ids stay so."""
    risky = pc.and_not(pc.match_substring_regex(text, f"{LIVE}|{DEFUSED}"), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text), pc.sum(risky, min_count=0).as_py()


def restored(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, DEFUSED), pc.utf8_replace_slice(text, 0, 1, ""), text)
