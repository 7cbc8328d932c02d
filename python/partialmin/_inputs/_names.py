"""Matching by name."""

from collections.abc import Hashable, Sequence


def match_names(wanted: Sequence[Hashable], given: Sequence[Hashable], name: str) -> list[int]:
    """Where each wanted name is among the given ones, which must be the same but for order."""
    positions = {label: position for position, label in enumerate(given)}
    missing = [label for label in wanted if label not in positions]
    known = set(wanted)
    unknown = [label for label in given if label not in known]
    if missing or unknown:
        faults = [
            f"{kind} {labels}"
            for kind, labels in (("lacks", missing), ("has unknown", unknown))
            if labels
        ]
        raise ValueError(
            f"{name} must match the columns {list(wanted)}, but {' and '.join(faults)}"
        )
    return [positions[label] for label in wanted]
