"""Every example in the README, the manual and the docstrings runs, and shows what it prints."""

import doctest
import inspect
from pathlib import Path

import numpy as np
import pytest

import partialmin as pm
import partialmin.integrations.numba
from support import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if ">>>" in page.read_text()]


def docstrings():
    for name in pm.__all__:
        value = getattr(pm, name)
        members = vars(value) if inspect.isclass(value) else {}
        yield name, value.__doc__
        for member in members:
            yield f"{name}.{member}", getattr(value, member).__doc__


EXAMPLES = {name: text for name, text in docstrings() if isinstance(text, str) and ">>>" in text}


def check_examples(text, name, namespace):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("name", EXAMPLES)
def test_docstring(backend, name):
    check_examples(EXAMPLES[name], name, {"pm": pm, "np": np})


def test_the_numba_docstring():
    check_examples(partialmin.integrations.numba.__doc__, "numba", {"pm": pm, "np": np})


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_page(backend, page):
    # A closing fence would otherwise count as expected output.
    check_examples(page.read_text().replace("```", "\n"), page.name, {})


def test_the_quick_comparison_needs_no_other_package():
    printed = run_python("""
        import runpy, sys
        sys.modules.update(dict.fromkeys(["pandas", "polars", "pytest", "numba"]))
        runpy.run_module("partialmin", run_name="__main__")
    """).stdout

    differences = [float(line.split()[-1]) for line in printed.splitlines() if "µs" in line]
    assert "native backend" in printed
    assert len(differences) == 5
    assert max(differences) < 1e-5
