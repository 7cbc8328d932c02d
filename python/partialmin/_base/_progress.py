"""Progress bars."""

from collections.abc import Iterable

from ._extras import needs_extra


def steps(count: int, progress: bool, title: str) -> Iterable[int]:
    """``range(count)``, shown by tqdm if the user asked for that."""
    if not progress:
        return range(count)
    with needs_extra("progress"):
        from tqdm.auto import trange
    bar: Iterable[int] = trange(count, desc=title)
    return bar
