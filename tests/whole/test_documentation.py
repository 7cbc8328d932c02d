"""Every example in the README, the manual and the docstrings runs, and shows what it prints."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import partialmin as pm
from public_api import INTEGRATIONS
from support import run_python

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if ">>>" in page.read_text()]


def docstrings(module):
    yield module.__name__, module.__doc__
    for name in module.__all__:
        value = getattr(module, name)
        members = vars(value) if inspect.isclass(value) else {}
        yield f"{module.__name__}.{name}", value.__doc__
        for member in members:
            yield f"{module.__name__}.{name}.{member}", getattr(value, member, None).__doc__


def examples_in(*modules):
    texts = (pair for module in modules for pair in docstrings(module))
    return {name: text for name, text in texts if isinstance(text, str) and ">>>" in text}


EXAMPLES = examples_in(pm, pm.optimize)


def check_examples(text, name, namespace):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("name", EXAMPLES)
def test_docstring(backend, name):
    check_examples(EXAMPLES[name], name, {"pm": pm, "np": np})


@pytest.mark.parametrize("library", INTEGRATIONS)
def test_the_docstrings_of_an_integration(library):
    examples = examples_in(importlib.import_module(f"partialmin.integrations.{library}"))

    assert examples
    for name, text in examples.items():
        check_examples(text, name, {"pm": pm, "np": np})


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_page(backend, page):
    # A page shows blank lines as they are printed, but doctest would end the output at the first.
    blocks = [block.replace("\n\n", "\n") for block in page.read_text().split("```")[1::2]]
    check_examples("\n".join(blocks), page.name, {})


def test_the_reference_lists_every_public_name_once():
    page = (ROOT / "docs/api.md").read_text()

    listed = re.findall(r"^::: partialmin\.(\w+)$", page, re.MULTILINE)

    assert sorted(listed) == sorted(set(pm.__all__) - {"__version__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_that_a_page_names_exist(page):
    paths = re.findall(r"`(examples/[^`]*)`", page.read_text())

    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.slow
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
