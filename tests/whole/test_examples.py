"""Each example runs to its end and asserts its own claims, and each tutorial matches its page."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tutorials

EXAMPLES = Path(__file__).parents[2] / "examples"
NOT_RUN_HERE = {"figures", "public_data", "simulated_clicks", "demo"}  # `make demo` runs the last.
SCRIPTS = sorted(path for path in EXAMPLES.glob("*.py") if path.stem not in NOT_RUN_HERE)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
@pytest.mark.slow
def test_example(script, tmp_path):
    process = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )

    assert process.returncode == 0, process.stderr
    assert process.stdout
    assert any(tmp_path.glob("figures/*.png")) == ("save(figure" in script.read_text())


def without_machine_figures(page):
    """Times, and a residual that is only rounding, differ from one machine to the next."""
    return re.sub(r"[\d.]+(?= µs)|(?<=KKT residual )\S+", "...", page)


@pytest.mark.parametrize("script", tutorials.SCRIPTS, ids=lambda script: script.stem)
@pytest.mark.slow
def test_a_tutorial_shows_the_code_and_output_of_its_script(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = tutorials.page_of(script).read_text(encoding="utf-8")

    fresh = tutorials.refreshed_page(script)

    assert without_machine_figures(shown) == without_machine_figures(fresh), "run `make tutorials`"
    (picture,) = tmp_path.glob("*.png")
    assert f"(../figures/{picture.name})" in shown
