"""The private paths that released pickles of functions and methods name.

Importing this puts a stand-in for each module that has gone into `sys.modules`, where pickle looks.
"""

import sys
from collections.abc import Callable
from types import ModuleType

_PACKAGE = sys.modules[__name__.partition(".")[0]]
_GONE = (
    "_backend",
    "_batch",
    "_flattened",
    "_group_means",
    "_grouped_fit",
    "_grouped_nnls",
    "_listwise",
    "_metrics",
    "_prepared",
    "_projection",
    "_segments",
    "_stream",
    "_summary",
)


def forward_public_names(module: str) -> Callable[[str], object]:
    """A ``__getattr__`` for a module in which pickles look for names that now lie elsewhere."""

    def look_up(name: str) -> object:
        if name[0] == "_" or name not in _PACKAGE.__all__:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(_PACKAGE, name)

    return look_up


for _name in _GONE:
    _stand_in = ModuleType(f"{_PACKAGE.__name__}.{_name}")
    vars(_stand_in)["__getattr__"] = forward_public_names(_stand_in.__name__)
    sys.modules[_stand_in.__name__] = _stand_in
