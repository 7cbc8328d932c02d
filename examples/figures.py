"""Where the examples put their plots."""

from pathlib import Path

from matplotlib.figure import Figure


def save(figure: Figure, name: str) -> None:
    """Write ``figures/<name>.png`` under the working directory."""
    path = Path("figures", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Wrote {path}")
