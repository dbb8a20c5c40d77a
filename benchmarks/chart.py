"""Draws docs/images/speed.png from the last run of the benchmarks."""

import json

from common import DATA, HERE
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

NOT_PEERS = ("Ordinate", "Polars, ", "Least squares", "5,000,000 rows", "50,000,000 rows")


def main():
    rows = []
    for work, result in json.loads((DATA / "results.json").read_text()).items():
        peers = {name: time for name, time in result["seconds"].items() if not name.startswith(NOT_PEERS)}
        if peers and "Ordinate" in result["seconds"]:
            fastest = min(peers, key=peers.get)
            rows.append((peers[fastest] / result["seconds"]["Ordinate"], work, fastest))
    ratios, works, peers = zip(*sorted(rows))
    figure = Figure(figsize=(10, 0.32 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        works, [r - 1 for r in ratios], left=1, color=["#0072B2" if r >= 1 else "#D55E00" for r in ratios]
    )
    for place, (ratio, peer) in enumerate(zip(ratios, peers)):
        axes.text(max(ratio, 1) * 1.08, place, f"{ratio:.2g}×  {peer}", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xscale="log",
        xlim=(min(ratios) * 0.7, max(ratios) * 60),
        xlabel="The fastest peer's time over Ordinate's",
    )
    axes.set_xticks([0.1, 1, 10, 100], ["0.1×", "1×", "10×", "100×"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE.parent / "docs" / "images" / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
