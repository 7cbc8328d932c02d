"""Every figure of a run beside its target, for the terminal."""

from racing import format_time


def format_ratio(ratio):
    return f"{ratio:.{1 if ratio >= 4 else 2}f}x"


def as_markdown(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_outcomes(outcomes):
    titles = "Workload, Ours, Fastest peer, Ratio, Target, On AVX2, Two threads, Other peers"
    rows = [titles.split(", ")]
    for outcome in outcomes:
        workload, ours, peers, target, gain, on_avx2 = outcome
        fastest, *others = outcome.speedups.items()
        rows.append(
            [
                workload,
                format_time(ours),
                fastest[0],
                format_ratio(outcome.ratio),
                "" if target is None else f"{target}x" + " (missed)" * (outcome.ratio < target),
                "" if on_avx2 is None else format_ratio(min(peers.values()) / on_avx2),
                "" if gain is None else f"{gain:.1f}x",
                ", ".join(f"{name} {ratio:.1f}x" for name, ratio in others),
            ]
        )
    return as_markdown(rows)


def format_notes(notes):
    rows = [[what, figure, target or ""] for what, figure, target in notes]
    return as_markdown([["What", "Figure", "Target"], *rows])


def format_sweeps(sweeps):
    rows = [["Function", "Swept", "Plain NumPy's time over ours"]]
    for (function, dimension), ratios in sweeps.items():
        rows.append([function, dimension, ", ".join(f"{at}: {x:.1f}x" for at, x in ratios.items())])
    return as_markdown(rows)
