"""Copies each tutorial's code and output from its script into its page. `make tutorials` runs it.

A script's cells begin with `# %%`. They go into the page's Python blocks in order, each followed
by what it prints. The pictures are written to the working directory.
"""

import contextlib
import io
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = sorted(ROOT.glob("examples/tutorials/*.py"))
CELL_HEADING = re.compile(r"^# %%.*\n", re.MULTILINE)
CODE_AND_OUTPUT = re.compile(r"```python\n.*?```\n(?:\n```text\n.*?```\n)?", re.DOTALL)


def page_of(script: Path) -> Path:
    return ROOT / "docs/tutorials" / f"{script.stem}.md"


def run_cell(code: str, namespace: dict) -> str:
    """The cell and what it prints, in Markdown."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    output = f"\n```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""
    return f"```python\n{code.strip()}\n```\n{output}"


def refreshed_page(script: Path) -> str:
    _docstring, *cells = CELL_HEADING.split(script.read_text(encoding="utf-8"))
    opening, *passages = CODE_AND_OUTPUT.split(page_of(script).read_text(encoding="utf-8"))
    namespace = {"__name__": "__main__"}
    steps = zip(cells, passages, strict=True)
    return opening + "".join(run_cell(cell, namespace) + prose for cell, prose in steps)


if __name__ == "__main__":
    for script in SCRIPTS:
        page_of(script).write_text(refreshed_page(script), encoding="utf-8")
        print(f"Wrote {page_of(script).relative_to(ROOT)}")
