"""Keeps the measurements in results.json, and writes them into the README and the manual as tables and a chart.

A page has `<!-- table: NAME -->` and `<!-- end -->` around each table. As a script, this writes them again.
"""

import json
import re
import statistics
from pathlib import Path

from matplotlib.figure import Figure
from tabulate import tabulate

ROOT = Path(__file__).parents[1]
RESULTS = Path(__file__).with_name("results.json")
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]
TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
IN_README = (
    "PageRank as a vertex program",
    "PageRank without direct exchange",
    "PageRank as a whole process",
    "A script with `connectedComponents`,",
    "Loading a billion",
    "PageRank on a billion",
)
"""The README has the headline rows that begin with one of these."""


def ratios(row):
    return [theirs / ours for ours, theirs in zip(row["ours"], row["theirs"], strict=True)]


def cells(row):
    """Returns a row's text by column. A race has each side's median, and the median and range of the rounds' ratios."""
    if "ours" not in row:
        return {column: str(cell) for column, cell in row.items() if column != "table"}
    shown = {"Work": row["work"], "Ours": f"{statistics.median(row['ours']):.3g} s", "Against": row["against"]}
    if not row["theirs"]:
        return shown | {"Theirs": "", "Speed-up": "", "Range": f"{min(row['ours']):.3g} to {max(row['ours']):.3g} s"}
    each = ratios(row)
    return shown | {
        "Theirs": f"{statistics.median(row['theirs']):.3g} s",
        "Speed-up": f"{_short(statistics.median(each))}x",
        "Range": f"{_short(min(each))} to {_short(max(each))}" if len(each) > 1 else "one round",
    }


def _short(ratio):
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"


def rows_in(table):
    suites = json.loads(RESULTS.read_text()).values()
    return [row for suite in suites for row in suite["rows"] if row["table"] == table]


def markdown(table):
    if table == "readme":
        rows = [cells(row) for row in rows_in("headline") if row["work"].startswith(IN_README)]
        rows = [{column: row[column] for column in ("Work", "Ours", "Speed-up", "Against")} for row in rows]
    else:
        rows = [cells(row) for row in rows_in(table)]
    return tabulate(rows, "keys", "github", disable_numparse=True)


def with_tables(text):
    return TABLE.sub(lambda found: f"{found[1]}\n{markdown(found[2])}\n\n{found[3]}", text)


def draw_chart():
    rows = [row for row in rows_in("headline") if row["theirs"]]
    speedups = [statistics.median(ratios(row)) for row in rows]
    names = [row["work"].replace("`", "").replace(", scratch", ",\nscratch") for row in rows]
    figure = Figure(figsize=(10, 1 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, color in {"GraphX": "#3b6ea5", "GraphFrames": "#d9822b"}.items():
        places = [place for place, row in enumerate(rows) if row["against"].startswith(peer)]
        bars = axes.barh(places, [speedups[place] for place in places], color=color, label=f"Against {peer}")
        axes.bar_label(bars, fmt=lambda ratio: f"{_short(ratio)}x", padding=3)
    axes.set(yticks=range(len(rows)), yticklabels=names, xlabel="Times as fast, as the median of the rounds")
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="upper right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/images/speed.png", dpi=100)


def write():
    for page in PAGES:
        page.write_text(with_tables(page.read_text()))
    draw_chart()


def record(suite, rows, seconds, order):
    """Replaces that suite's measurements, and writes the pages."""
    results = json.loads(RESULTS.read_text()) | {suite: {"seconds": round(seconds), "rows": rows}}
    RESULTS.write_text(json.dumps({name: results[name] for name in order if name in results}, indent=1) + "\n")
    write()


if __name__ == "__main__":
    write()
