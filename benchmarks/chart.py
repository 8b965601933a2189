"""Draws the races of each suite's last run: python -m benchmarks.chart docs/images/speed.png"""

import json
import statistics
import sys

from matplotlib.figure import Figure

from benchmarks.timing import RESULTS


def main(path):
    races = [json.loads(line) for log in RESULTS.iterdir() for line in log.read_text().splitlines()]
    ratios = {
        f"{race['work']} ({race['peer'].split()[0]})": [
            b / a for a, b in zip(race["ours"], race["theirs"], strict=True)
        ]
        for race in races
        if race["peer"].startswith("Graph") and race["unit"] == "s"
    }
    names = sorted(ratios, key=lambda name: statistics.median(ratios[name]))
    figure = Figure(figsize=(9, 1 + 0.32 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [statistics.median(ratios[name]) for name in names], color="#3b6ea5")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set(xscale="log", xlabel="Times faster (median of rounds)")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
