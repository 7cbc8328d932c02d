"""The tables and plots of docs/benchmarks.md."""

import re
from pathlib import Path

from racing import format_time

DOCS = Path(__file__).parents[1] / "docs"


def format_ratio(ratio):
    return f"{ratio:.{1 if ratio >= 4 else 2}f}x"


def format_table(outcomes):
    titles = "Workload, Ours, Fastest peer, Ratio, Target, On AVX2, Two threads, Other peers"
    rows = [titles.split(", ")]
    for workload, ours, peers, target, gain, on_avx2 in outcomes:
        fastest, *others = sorted(peers, key=peers.get)
        ratio = peers[fastest] / ours
        rows.append(
            [
                workload,
                format_time(ours),
                fastest,
                format_ratio(ratio),
                "" if target is None else f"{target}x" + (" (missed)" if ratio < target else ""),
                "" if on_avx2 is None else format_ratio(peers[fastest] / on_avx2),
                "" if gain is None else f"{gain:.1f}x",
                ", ".join(f"{name} {peers[name] / ours:.1f}x" for name in others),
            ]
        )
    return as_markdown(rows)


def as_markdown(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(cell.strip() for cell in line)} |" for line in lines)


def format_sweeps(sweeps):
    rows = [["Function", "Swept", "Plain NumPy's time over ours"]]
    for (function, dimension), ratios in sweeps.items():
        rows.append([function, dimension, ", ".join(f"{at}: {x:.1f}x" for at, x in ratios.items())])
    return as_markdown(rows)


def plot_targets(plt, outcomes):
    raced = [outcome for outcome in outcomes if outcome.target]
    ratios = [min(outcome.peers.values()) / outcome.ours for outcome in raced]
    targets, names = [outcome.target for outcome in raced], [outcome.workload for outcome in raced]
    figure, axes = plt.subplots(figsize=(7, 1 + 0.22 * len(raced)), layout="constrained")
    colours = ["C0" if ratio >= goal else "C1" for ratio, goal in zip(ratios, targets, strict=True)]
    axes.barh(names, ratios, color=colours)
    axes.plot(targets, names, "k|", markersize=12, label="target")
    axes.set(xscale="log", xlabel="the fastest peer's time over ours", xlim=(0.3, None))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5x", "1x", "2x", "5x", "10x", "20x"])
    axes.invert_yaxis()
    axes.legend()
    return figure


def plot_sweeps(plt, sweeps):
    figure, panels = plt.subplots(1, 3, figsize=(11, 4.2), layout="constrained", sharey=True)
    for axes, swept in zip(panels, ["columns", "groups", "length"], strict=True):
        for (function, dimension), ratios in sweeps.items():
            if swept in dimension:
                label = f"{function} {dimension.replace(swept, '').strip(' ,')}"
                axes.loglog(ratios.keys(), ratios.values(), ".-", label=label)
        axes.axhline(1, color="k", linewidth=0.8)
        axes.set_xlabel(swept)
        axes.legend(fontsize="x-small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    panels[0].set_ylabel("plain NumPy's time over ours")
    panels[0].set_yticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    return figure


def write_docs(tables, outcomes, sweeps):
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    page = DOCS / "benchmarks.md"
    text = page.read_text()
    for name, table in tables.items():
        between_marks = rf"(?s)(?<=<!-- {name} -->).*(?=<!-- end of {name} -->)"
        text = re.sub(between_marks, f"\n\n{table}\n\n", text)
    page.write_text(text)
    plot_targets(plt, outcomes).savefig(DOCS / "targets.png", dpi=90)
    plot_sweeps(plt, sweeps).savefig(DOCS / "sweeps.png", dpi=90)
