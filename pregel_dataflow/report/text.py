"""Values and amounts as short text, for a terminal, a page or a chart."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

from pregel_dataflow.stats import RunStats

PROFILE_HEADERS = "time", "share", "line", "code"
_PROFILED_LINES = 12
_CELL_WIDTH = 100


def printable(text: str) -> str:
    """Escapes unprintable characters, so that a user's text cannot control the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def clipped(text: str, width: int = _CELL_WIDTH) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def cell(value: Any) -> str:
    if isinstance(value, str):
        return printable(value)
    return clipped(
        "null" if value is None else f"{value:.6g}" if isinstance(value, float) and value % 1 else str(value)
    )


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def rounded(number: float) -> str:
    """Formats a number without an exponent: to three significant digits, or as a whole number from 100 up."""
    return f"{number:,.0f}" if number >= 100 else f"{float(f'{number:.3g}'):.4f}".rstrip("0").rstrip(".")


def seconds(amount: float) -> str:
    return f"{rounded(amount * 1000)} ms" if 0 < amount < 1 else f"{rounded(amount)} s"


def size(amount: float) -> str:
    power = sum(amount >= 999.5 * 1000**step for step in range(4))
    return f"{rounded(amount / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def exchange(stats: RunStats) -> str:
    return f"{stats.exchange}, since {stats.fallback}" if stats.fallback else stats.exchange


def profile(stats: RunStats) -> list[tuple[str, str, str, str]]:
    """Returns a row for each of the slowest lines, with its share of the time in all lines."""
    lines = stats.profile or []
    total = sum(line.seconds for line in lines)
    return [
        (seconds(x.seconds), f"{x.seconds / total:.0%}", f"{PurePath(x.file).name}:{x.line}", clipped(x.text, 100))
        for x in lines[:_PROFILED_LINES]
    ]


def idle(stats: RunStats) -> str:
    slots = len(stats.graph.edges_per_block) + stats.idle_slots
    remedy = f"the graph has too few blocks for {slots:,} slots; give partitions={slots} (--partitions)"
    return f"{counted(stats.idle_slots, 'slot')}, since {remedy}" if stats.idle_slots else ""


def hubs(stats: RunStats) -> str:
    if stats.gathered_hubs:
        return f"{stats.gathered_hubs:,} with their edges in one place, as the program needs them"
    return f"{stats.split_hubs:,} split" if stats.split_hubs else ""
