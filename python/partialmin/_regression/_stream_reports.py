"""The warnings and errors about a stream's answers."""

from .._base._exchange import Tally
from .._base._types import Array
from .._base._warnings import AccuracyWarning, ConvergenceWarning, warn
from .._results._solutions import Replay, Tick
from .._results._status import Status, describe_conflict, describe_overflow

_INACCURATE = (
    "the rows removed from this stream dwarf those left, so its fit has lost accuracy; "
    "add the remaining rows to a new stream, or use window="
)


def report_tick(tick: Tick) -> Array:
    if tick.has_overflowed:
        raise ValueError(f"the row was added, but {describe_overflow('z', 'p')}")
    warn_if_doubtful(tick.status, tick.multipliers, tick.is_accurate)
    return tick.coef


def warn_if_doubtful(status: Status, multipliers: Array, is_accurate: bool) -> None:
    if not is_accurate:
        warn(_INACCURATE, AccuracyWarning)
    if status:
        warn(_describe_stop(status, multipliers), ConvergenceWarning)


def report_replay(replay: Replay) -> None:
    """Each fault gets one warning, however many rows have it."""

    def where(tally: Tally) -> str:
        return f"at {tally.count} of {len(replay.coefs)} rows, first at row {tally.first}"

    if replay.overflowed.count:
        cause = describe_overflow("Z", "p")
        warn(f"{where(replay.overflowed)}, the coefficients are NaN: {cause}", AccuracyWarning)
    if replay.inaccurate.count:
        warn(f"{where(replay.inaccurate)}, {_INACCURATE}", AccuracyWarning)
    if replay.unconverged.count:
        stop = _describe_stop(replay.status, replay.multipliers)
        warn(f"{where(replay.unconverged)}, {stop}", ConvergenceWarning)


def _describe_stop(status: Status, multipliers: Array) -> str:
    if status is Status.INFEASIBLE:
        return f"the stream found no feasible point: {describe_conflict(multipliers)}"
    return f"the stream returned a feasible point that is not optimal: {status}"
