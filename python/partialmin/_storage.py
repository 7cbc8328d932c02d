"""The format of pickles: a dict of named fields, with a version."""

from typing import Any

FORMAT = 1


def pack(**fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, **fields}


def unpack(state: Any, owner: type, *names: str) -> tuple[Any, ...]:
    version = state.get("format") if isinstance(state, dict) else None
    if version != FORMAT:
        raise ValueError(
            f"this {owner.__name__} was stored in format {version!r}, but this version of "
            f"partialmin reads format {FORMAT}; upgrade partialmin"
        )
    if missing := [name for name in names if name not in state]:
        raise ValueError(f"this stored {owner.__name__} is damaged: it has no {missing[0]!r}")
    return tuple(state[name] for name in names)
