"""Draws the timed races against GraphX and GraphFrames from the performance page's table."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
RACE = re.compile(r"^\| (.+) \| (GraphX|GraphFrames).* s \| ([\d.]+)x \|", re.MULTILINE)


def main():
    races = RACE.findall((DOCS / "performance.md").read_text())
    ratios = {f"{work} ({peer})": float(ratio) for work, peer, ratio in races}
    names = sorted(ratios, key=ratios.get)
    figure = Figure(figsize=(9, 1 + 0.32 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [ratios[name] for name in names], color="#3b6ea5")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set(xscale="log", xlabel="Times faster (median of rounds)")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images/speed.png", dpi=100)


if __name__ == "__main__":
    main()
