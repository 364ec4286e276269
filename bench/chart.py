"""Draws each workload's ratio as a bar, with a panel for each file of workloads."""

import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

AHEAD, BEHIND = "#2a6fb0", "#c4442f"


def draw(panels: dict[str, dict[str, float]], path: Path) -> None:
    longest = max(map(len, panels.values()))
    figure = Figure(figsize=(3.7 * len(panels), 1 + 0.2 * longest), layout="constrained")
    every = [ratio for ratios in panels.values() for ratio in ratios.values()]
    low, high = math.floor(math.log2(min(*every, 1))), math.ceil(math.log2(max(*every, 2)))
    for axes, title in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        names = sorted(panels[title], key=lambda name: -panels[title][name])
        ratios = [panels[title][name] for name in names]
        colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
        bars = axes.barh(names, [math.log2(ratio) for ratio in ratios], color=colours)
        axes.bar_label(bars, [f"{ratio:.2g}" for ratio in ratios], padding=2, fontsize=8)
        axes.set_xticks(range(low, high + 1), [f"{2**power:g}" for power in range(low, high + 1)])
        axes.set(title=title, xlim=(low - 0.7, high + 0.7), ylim=(longest - 0.5, -0.5))
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("The best peer's time over tdc's", fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tdc"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else {})
