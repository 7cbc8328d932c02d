"""Each example runs to its end. The examples assert their own claims."""

import subprocess
import sys
from pathlib import Path

import pytest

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
    assert any(tmp_path.glob("figures/*.png")) == ("save(figure" in script.read_text("utf-8"))
