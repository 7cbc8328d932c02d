"""Everything that users can name, and its signature.

Running this file adds what is new to `stored/signatures.json`. Never change an entry by hand.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import partialmin as pm
from partialmin import integrations

SIGNATURES = Path(__file__).with_name("stored") / "signatures.json"
INTEGRATIONS = [
    name for _, name, _ in pkgutil.iter_modules(integrations.__path__) if name[0] != "_"
]
MODULES = [
    "partialmin",
    "partialmin.optimize",
    *(f"partialmin.integrations.{name}" for name in INTEGRATIONS),
]

# Users have never been able to make these themselves.
MADE_BY_THE_PACKAGE = (pm.BatchResult, pm.GramResult, pm.GroupedFit, pm.NNLSResult)


def is_ours(value):
    return getattr(value, "__module__", "").startswith(pm.__name__)


def members_of(owner):
    """The public attributes that a class or one of its bases in this package defines."""
    names = {name for base in owner.__mro__ if is_ours(base) for name in vars(base)}
    if dataclasses.is_dataclass(owner):
        names |= {field.name for field in dataclasses.fields(owner)}
    # scikit-learn adds its set_*_request methods to each estimator.
    names = (name for name in names if name[0] != "_" and not name.endswith("_request"))
    return {name: getattr(owner, name, None) for name in sorted(names)}


def public_names(module_name):
    """Each dotted path, and what lies there."""
    module, found = importlib.import_module(module_name), {}
    for name in module.__all__:
        value = found[f"{module_name}.{name}"] = getattr(module, name)
        for member, inner in members_of(value).items() if inspect.isclass(value) else ():
            found[f"{module_name}.{name}.{member}"] = inner
    return found


def is_callable(value):
    return inspect.isclass(value) or inspect.isfunction(value) or inspect.ismethod(value)


def parameters_of(value):
    """Each as its kind, name and default. None for data, and for a class without a constructor."""
    if not is_callable(value):
        return None
    if inspect.isclass(value) and not inspect.isfunction(value.__init__):
        return None
    # An enum's constructor is Python's own, and differs between its versions.
    if value in MADE_BY_THE_PACKAGE or isinstance(value, enum.EnumType):
        return None
    return [
        f"{parameter.kind.name} {parameter.replace(annotation=parameter.empty)}"
        for parameter in inspect.signature(value).parameters.values()
    ]


def signatures_in(module_name):
    return {path: parameters_of(value) for path, value in public_names(module_name).items()}


def stored_signatures():
    return json.loads(SIGNATURES.read_text()) if SIGNATURES.exists() else {}


def breaks(stored, current):
    """Why a call that the `stored` parameters allowed might now fail, or mean something else."""
    if stored is None:
        return []
    if current is None:
        return ["it is no longer callable"]
    # A parameter that was required may gain a default.
    current = [bare if (bare := own.partition("=")[0]) in stored else own for own in current]
    positional = [parameter for parameter in stored if parameter.startswith("POSITIONAL")]
    faults = [f"it lacks {parameter}" for parameter in stored if parameter not in current]
    if current[: len(positional)] != positional:
        faults.append("its positional parameters have moved")
    added = (parameter for parameter in current if parameter not in stored)
    return faults + [f"it requires {new}" for new in added if "=" not in new and "*" not in new]


if __name__ == "__main__":
    signatures = stored_signatures()
    for module_name in MODULES:
        known = signatures.setdefault(module_name, {})
        current = signatures_in(module_name)
        for path, parameters in known.items():
            if faults := breaks(parameters, current[path]) if path in current else ["it has gone"]:
                raise SystemExit(f"{path} would break programs: {'; '.join(faults)}")
        known |= current
    SIGNATURES.write_text(json.dumps(signatures, indent=1, sort_keys=True) + "\n")
