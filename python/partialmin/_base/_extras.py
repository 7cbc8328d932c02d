"""Optional libraries, which may be missing, too old, broken or halfway through their import."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple


class Library(NamedTuple):
    module: str
    package: str  # What pip calls it.
    lowest: str

    @property
    def requirement(self) -> str:
        return f"{self.package}>={self.lowest}"


# A test holds these to pyproject.toml. Metadata is slow to read, and a bundled program has none.
EXTRAS = {
    "cvxpy": Library("cvxpy", "cvxpy", "1.5.2"),
    "dask": Library("dask", "dask[array,dataframe]", "2025.1"),
    "formula": Library("formulaic", "formulaic", "1.1"),
    "jax": Library("jax", "jax", "0.10"),
    "lightgbm": Library("lightgbm", "lightgbm", "4.4"),
    "numba": Library("numba", "numba", "0.60"),
    "progress": Library("tqdm", "tqdm", "4.45"),
    "sklearn": Library("sklearn", "scikit-learn", "1.8"),
    "torch": Library("torch", "torch", "2.4"),
    "xgboost": Library("xgboost", "xgboost", "3.0"),
}

# Each library defines this name after all those that the package reads.
_LATE_NAMES = {"pandas": "read_csv", "pyarrow": "get_include", "dask.array": "Array"}


def if_imported(name: str) -> Any:
    """The library, or None. Until its import has finished, no argument can be of its types."""
    module = sys.modules.get(name)
    return module if hasattr(module, _LATE_NAMES[name]) else None


def _is_older(version: object, lowest: str) -> bool:
    """A build from source, whose version may have no numbers, is trusted."""
    found = re.match(r"\d+(\.\d+)+", str(version))
    return found is not None and [*map(int, found[0].split("."))] < [*map(int, lowest.split("."))]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """For a block of imports. Whatever is wrong with the library is an error that has the cure."""
    library = EXTRAS[extra]
    cure = (
        f"run pip install '{library.requirement}' (where partialmin is installed already, "
        f"pip install 'partialmin[{extra}]' does the same)"
    )
    try:
        version = getattr(import_module(library.module), "__version__", None)
        if not _is_older(version, library.lowest):
            yield
            return
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {error.name}; {cure}", name=error.name) from error
    except Exception as error:
        fault = f"this needs {library.module}, whose import failed with {error!r}"
        raise ImportError(f"{fault}; repair it, or {cure}", name=library.module) from error
    fault = f"this needs {library.module} {library.lowest} or later, but found {version}"
    raise ImportError(f"{fault}; {cure}", name=library.module)
