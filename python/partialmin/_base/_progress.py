"""Progress bars."""

import itertools
from collections.abc import Iterable

from ._extras import needs_extra


def steps(count: int | None, progress: bool, title: str) -> Iterable[int]:
    """``range(count)``, without end for None, shown by tqdm if the user asked for that."""
    numbers = itertools.count() if count is None else range(count)
    if not progress:
        return numbers
    with needs_extra("progress"):
        from tqdm.auto import tqdm
    bar: Iterable[int] = tqdm(numbers, desc=title)
    return bar
