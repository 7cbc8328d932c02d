"""The tables and plots of docs/benchmarks.md, and the README's picture."""

import re
from pathlib import Path

import matplotlib.figure

from families import FAMILIES, HEADLINES
from racing import format_time
from report import as_markdown

DOCS = Path(__file__).parents[1] / "docs"
JOBS = {name: job for family in FAMILIES.values() for name, job in family.jobs.items()}


def format_speedup(ratio):
    return f"{ratio:.{0 if ratio >= 9.95 else 1}f}x"


def nearby_ratios(name, outcomes):
    """Of the races that vary this one. Those against a call of our own show costs, not gains."""
    return [
        other.ratio
        for other in outcomes.values()
        if other.workload.startswith(f"{name} ") and other.peers.keys() & outcomes[name].peers
    ]


def format_family(family, outcomes, notes):
    rows = [["Job", "Our time", "Speed-up over each peer", "Nearby shapes"]]
    for name, job in family.jobs.items():
        peers = outcomes[name].speedups.items()
        listed = ", ".join(f"{peer} {format_speedup(ratio)}" for peer, ratio in peers)
        nearby = sorted(nearby_ratios(name, outcomes))
        ends = dict.fromkeys(map(format_speedup, nearby[:1] + nearby[-1:]))
        rows.append([job, format_time(outcomes[name].ours), listed, " to ".join(ends)])
    others = [f"- {what}: {figure}." for what, figure, _ in notes if what.startswith(family.notes)]
    return "\n".join([as_markdown(rows), *[""] * bool(others), *others])


def plot(sections, outcomes, *, shows_nearby):
    """A bar for each workload, in a panel for each section. A bar starts at the peer's speed."""
    heights = [len(names) for names in sections.values()]
    size = 7.5, 0.6 + 0.27 * sum(heights) + 0.3 * (len(sections) - 1)
    figure = matplotlib.figure.Figure(size, layout="constrained")
    panels = figure.subplots(len(sections), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for at, (axes, (title, names)) in enumerate(zip(panels, sections.items(), strict=True)):
        for row, name in enumerate(names):
            peer, ratio = next(iter(outcomes[name].speedups.items()))
            axes.barh(JOBS[name], ratio - 1, left=1, height=0.7, color=f"C{at}", alpha=0.75)
            nearby = nearby_ratios(name, outcomes) if shows_nearby else []
            axes.plot(nearby, [row] * len(nearby), "k.", markersize=4)
            label, in_margin = f"{format_speedup(ratio)} {peer}", ("axes fraction", "data")
            axes.annotate(label, (1.01, row), xycoords=in_margin, va="center")
        axes.grid(axis="y", color="0.9")
        axes.set_axisbelow(True)
        axes.axvline(1, color="k", linewidth=0.8)
        axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        axes.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
        axes.spines[["left", "top", "right"]].set_visible(False)
        axes.spines["bottom"].set_visible(axes is panels[-1])
        axes.tick_params(which="both", left=False, bottom=axes is panels[-1])
    least = min(axes.dataLim.xmin for axes in panels)
    most = max(axes.dataLim.xmax for axes in panels)
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    panels[-1].set_xticks(ticks, [f"{tick}x" for tick in ticks])
    panels[-1].minorticks_off()
    panels[-1].set_xlim(0.95 * least, 1.05 * most)
    panels[-1].set_xlabel("Speed-up over the fastest peer, on one thread")
    return figure


def rewrite(outcomes, notes):
    """Only the families whose jobs have all been raced."""
    by_name, page = {outcome.workload: outcome for outcome in outcomes}, DOCS / "benchmarks.md"
    text = page.read_text(encoding="utf-8")
    for name, family in FAMILIES.items():
        if family.jobs.keys() <= by_name.keys():
            between_marks = rf"(?s)(?<=<!-- {name} -->).*(?=<!-- end of {name} -->)"
            text = re.sub(between_marks, f"\n\n{format_family(family, by_name, notes)}\n\n", text)
            figure = plot({"": family.jobs}, by_name, shows_nearby=True)
            figure.savefig(DOCS / f"figures/speed-{name}.png", dpi=100)
    page.write_text(text, encoding="utf-8")
    if all(name in by_name for names in HEADLINES.values() for name in names):
        plot(HEADLINES, by_name, shows_nearby=False).savefig(DOCS / "figures/speedups.png", dpi=100)
