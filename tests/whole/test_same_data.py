"""The same data in another form gives the same answer, through everything public."""

import datetime
import decimal
import inspect
import io
import warnings

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

import partialmin as pm
from calls import AXES, LABELS, NAMES, every_entry, numbers_of

ENTRIES = every_entry()


@pytest.fixture(params=[pytest.param("numpy", marks=pytest.mark.slow), "native"], autouse=True)
def engine(request):
    with pm.use_backend(request.param):
        yield


def for_entries(*, having=None, axis=None):
    """Runs a test on each entry that has one of these arguments, or one along this axis."""

    def fits(entry):
        return any(
            (having is None or name in having) and (axis is None or axis in axes_of(name))
            for name in entry.arguments
        )

    chosen = {name: entry for name, entry in ENTRIES.items() if fits(entry)}
    return pytest.mark.parametrize("entry", chosen.values(), ids=chosen)


def axes_of(argument):
    return AXES.get(argument, ("row",))


def length_of(entry, axis):
    name = next(name for name in entry.arguments if axis in axes_of(name))
    return entry.arguments[name].shape[axes_of(name).index(axis)]


def take(array, axes, axis, order):
    for at in (at for at, own in enumerate(axes) if own == axis):
        array = array.take(order, axis=at)
    return array


def assert_same(entry, changes, axis=None, order=None):
    """With the changes, the answer comes in `order` along `axis`."""
    for got, wanted, axes in zip(entry(**changes), entry(), entry.answer.split(","), strict=True):
        assert_allclose(got, take(wanted, axes.split(), axis, order), rtol=1e-8, atol=1e-9)


def named(entry):
    """As pandas objects that name every axis."""

    def index(axis, count):
        return pd.Index(range(count) if axis == "group" else [f"{axis}{at}" for at in range(count)])

    def wrap(name, array):
        indexes = [
            pd.Index(list(index(*pair))) for pair in zip(axes_of(name), array.shape, strict=True)
        ]
        return (pd.Series if array.ndim == 1 else pd.DataFrame)(array, *indexes)

    return {name: wrap(name, array) for name, array in entry.arguments.items()}


def shuffled(count):
    return np.random.default_rng(count).permutation(count) if count > 3 else np.arange(count)[::-1]


def test_everything_that_takes_data_has_an_entry():
    public = {
        name: getattr(module, name) for module in (pm, pm.optimize) for name in module.__all__
    }
    takes_data = {
        name
        for name, value in public.items()
        if inspect.isfunction(value)
        or name in ("Groups", "NNLS", "FixedEffects", "Projector", "StreamingGroupedNNLS")
    }
    takes_a_function = {"check_gradient", "check_optimality", "eliminate", "gradient_descent"}
    settings = {"cmake_prefix", "info", "set_num_threads", "use_backend"}
    takes_a_frame = {"regress"}  # Its kinds are tried in test_formulas.py.
    assert takes_data - takes_a_function - takes_a_frame - settings <= set(ENTRIES)


def through_a_table(convert):
    """`convert` takes a pandas frame to a table of any library."""

    def form(array):
        table = convert(pd.DataFrame(array).add_prefix("x"))
        return table if array.ndim == 2 else table["x0"]

    return form


def as_csv(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


def as_parquet(frame):
    return io.BytesIO(frame.to_parquet())


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "objects": lambda array: array.astype(object),
    "dask": lambda array: dask.array.from_array(array, chunks=40),
    "pandas": through_a_table(lambda frame: frame),
    "nullable": through_a_table(pd.DataFrame.convert_dtypes),
    "arrow-backed": through_a_table(lambda frame: frame.convert_dtypes(dtype_backend="pyarrow")),
    "polars": through_a_table(pl.from_pandas),
    "arrow": through_a_table(pa.table),
    "pandas csv": through_a_table(lambda frame: pd.read_csv(as_csv(frame))),
    "polars csv": through_a_table(lambda frame: pl.read_csv(as_csv(frame))),
    "arrow csv": through_a_table(lambda frame: pyarrow.csv.read_csv(as_csv(frame))),
    "pandas parquet": through_a_table(lambda frame: pd.read_parquet(as_parquet(frame))),
    "polars parquet": through_a_table(lambda frame: pl.read_parquet(as_parquet(frame))),
}


@for_entries()
@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container(entry, container):
    changes = {name: CONTAINERS[container](array) for name, array in entry.arguments.items()}
    if container == "lists":
        changes.pop("table", None)  # A list of lists holds factors, and not rows.
    assert_same(entry, changes)


@pytest.mark.parametrize("wrap", [lambda entry: entry.arguments, named], ids=["arrays", "pandas"])
class TestReorderingEverything:
    @staticmethod
    def check(entry, wrap, axis):
        order = shuffled(length_of(entry, axis))
        changes = {
            name: take(value, axes_of(name), axis, order) for name, value in wrap(entry).items()
        }
        assert_same(entry, changes, axis, order)

    @for_entries(axis="row")
    def test_rows(self, entry, wrap):
        self.check(entry, wrap, "row")

    @for_entries(axis="column")
    def test_columns(self, entry, wrap):
        self.check(entry, wrap, "column")

    @for_entries(axis="factor")
    def test_factors(self, entry, wrap):
        self.check(entry, wrap, "factor")


def each_argument(axis, *, besides):
    pairs = {
        f"{title}-{name}": (entry, name)
        for title, entry in ENTRIES.items()
        for name in entry.arguments
        if axis in axes_of(name) and name not in besides
        if sum(axis in axes_of(other) for other in entry.arguments) > 1 or axis == "group"
    }
    return pytest.mark.parametrize(("entry", "name"), pairs.values(), ids=pairs)


def with_one_reordered(entry, name, axis):
    changes = named(entry)
    changes[name] = take(changes[name], axes_of(name), axis, shuffled(length_of(entry, axis)))
    return changes


@each_argument("column", besides=("Z", "A", "X", "H"))
def test_an_argument_per_column_follows_its_names(entry, name):
    assert_same(entry, with_one_reordered(entry, name, "column"))


@each_argument("group", besides=("u",))
def test_an_argument_per_group_follows_its_names(entry, name):
    assert_same(entry, with_one_reordered(entry, name, "group"))


@each_argument("row", besides=("new",))
def test_one_argument_with_its_rows_reordered_never_passes_in_silence(entry, name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            assert_same(entry, with_one_reordered(entry, name, "row"))
            complaint = None
        except (ValueError, UserWarning) as error:
            complaint = str(error)
    assert complaint is None or "index" in complaint


def each(make, dtype=object):
    return lambda codes: pd.Series([make(int(code)) for code in codes], dtype=dtype)


def text(code):
    return f"id{code:03}"


DAY = datetime.timedelta(days=1)
START = datetime.datetime(2024, 3, 25)

# Each keeps the order of the codes.
LABEL_TYPES = {
    "text": each(text),
    "numpy text": lambda codes: np.array([text(code) for code in codes]),
    "arrow text": each(text, "string[pyarrow]"),
    "bytes": each(lambda code: bytes([code, 0])),
    "floats": lambda codes: codes / 10 - 0.5,
    "decimals": each(lambda code: decimal.Decimal(code) / 10),
    "int8": lambda codes: codes.astype(np.int8) - 100,
    "beyond int64": lambda codes: codes.astype(np.uint64) + np.uint64(2**63),
    "beyond float64": lambda codes: codes + 2**60,
    "nullable": each(lambda code: code + 2**60, "Int64"),
    "dates": each(lambda code: START.date() + code * DAY),
    "nanoseconds": lambda codes: np.datetime64("2024-01-01", "ns") + codes,
    "zoned": lambda codes: each(lambda code: START + code * DAY, None)(codes).dt.tz_localize("CET"),
    "durations": each(lambda code: code * DAY, None),
    "periods": each(lambda code: pd.Period("2024-01", "M") + code, None),
    "tuples": each(lambda code: (text(code // 4), code % 4)),
    "categorical": each(text, "category"),
    "polars categorical": lambda codes: pl.Series(map(text, codes), dtype=pl.Categorical),
    "arrow dictionary": lambda codes: pa.array(map(text, codes)).dictionary_encode(),
}


def relabelled(entry, convert):
    def table(codes):
        columns = [convert(column) for column in codes.T]
        if isinstance(columns[0], pl.Series | pa.Array):
            return pl.DataFrame(dict(zip("ab", columns, strict=True)))
        return pd.DataFrame(dict(zip("ab", columns, strict=True)))

    labels = {name: codes for name, codes in entry.arguments.items() if name in LABELS}
    return {name: (convert if codes.ndim == 1 else table)(codes) for name, codes in labels.items()}


@for_entries(having=LABELS)
@pytest.mark.parametrize("kind", LABEL_TYPES)
def test_any_type_of_label(entry, kind):
    assert_same(entry, relabelled(entry, LABEL_TYPES[kind]))


@for_entries(having=LABELS)
def test_renamed_labels_only_reorder_the_groups(entry):
    names = shuffled(12)
    order = np.argsort(names)
    changes = {
        name: take(array, axes_of(name), "group", order) for name, array in entry.arguments.items()
    }
    changes |= relabelled(entry, lambda codes: LABEL_TYPES["text"](names[codes]))
    assert_same(entry, changes, "group", order)


@for_entries(having=["weights"])
def test_integer_weights_stand_for_repeated_rows(entry):
    counts = np.random.default_rng(0).integers(1, 4, length_of(entry, "row"))
    rows = np.repeat(np.arange(len(counts)), counts)
    weighted = entry._replace(arguments=entry.arguments | {"weights": counts})
    changes = {
        name: take(array, axes_of(name), "row", rows) for name, array in entry.arguments.items()
    }
    if "clusters" in changes:  # Its weights are precisions, so the rows are counted as they are.
        errors = weighted()[1] / entry(**changes | {"weights": None})[1]
        assert_allclose(errors, np.sqrt(correction(len(counts)) / correction(len(rows))))
    else:
        assert_same(weighted, changes | {"weights": None}, "row", rows)


def correction(rows):
    """CR1's factor for the rows, with five slopes and an intercept."""
    return (rows - 1) / (rows - 6)


def list_weights_as_repeats():
    """The ranker's arguments with counts for weights, and with the lists repeated instead."""
    given = {name: ENTRIES["fit_ranker"].arguments[name] for name in ("X", "y", "groups")}
    counts = np.random.default_rng(0).integers(1, 4, 12)
    lists = [np.flatnonzero(given["groups"] == at) for at in np.repeat(np.arange(12), counts)]
    repeated = {name: array[np.concatenate(lists)] for name, array in given.items()}
    repeated["groups"] = np.repeat(np.arange(len(lists)), [len(rows) for rows in lists])
    return given, pd.Series(counts, np.arange(12))[::-1], pm.fit_ranker(**repeated)


def assert_same_ranker(got, wanted):
    for field in "coef", "stderr", "robust_stderr", "loglik":
        assert_allclose(getattr(got, field), getattr(wanted, field), rtol=1e-7)


def test_frequency_weights_stand_for_repeated_lists():
    from partialmin.integrations.sklearn import ListwiseRanker

    given, counts, wanted = list_weights_as_repeats()
    assert_same_ranker(pm.fit_ranker(**given, list_weights=counts, weight_type="frequency"), wanted)
    model = ListwiseRanker(weight_type="frequency").fit(**given, list_weights=counts)
    assert_same_ranker(model.result_, wanted)


def as_dask_arrays(arguments):
    """The arguments with an entry per row are cut between two lists."""
    cut = np.searchsorted(arguments["groups"], 5)
    return {
        name: dask.array.from_array(array, ((cut, len(array) - cut), *array.shape[1:]))
        for name, array in arguments.items()
        if "row" in axes_of(name)
    }


def as_dask_frames(arguments):
    from dask.dataframe import from_dask_array

    return {name: from_dask_array(array) for name, array in as_dask_arrays(arguments).items()}


@pytest.mark.parametrize("lazily", [as_dask_arrays, as_dask_frames])
def test_dask_gives_the_answers_of_memory(lazily):
    from partialmin.integrations import dask as on_dask

    fit = ENTRIES["grouped_nnls"]
    got = on_dask.grouped_nnls(**fit.arguments | lazily(fit.arguments))
    assert_allclose(numbers_of(got), numbers_of(pm.grouped_nnls(**fit.arguments)), atol=1e-12)
    rows = lazily(fit.arguments)
    got = on_dask.demean(rows["Z"], rows["groups"], weights=rows["weights"]).compute()
    assert_allclose(got, ENTRIES["demean"]()[0], atol=1e-12)
    given, counts, wanted = list_weights_as_repeats()
    got = on_dask.fit_ranker(**lazily(given), list_weights=counts, weight_type="frequency")
    assert_same_ranker(got, wanted)


# Numba calls the C API, which lacks these.
NOT_IN_C = {"segment_sum", "segment_mean", "segment_max"}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["native"], indirect=True)
@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOT_IN_C])
def test_numba_gives_the_answers_of_python(name):
    import numba

    import partialmin.integrations.numba  # noqa: F401

    entry = ENTRIES[name]
    keywords = ", ".join(f"{argument}={argument}" for argument in entry.arguments)
    compiled = numba.njit(eval(f"lambda {', '.join(entry.arguments)}: pm.{name}({keywords})"))
    # A field of a packed record is neither aligned nor contiguous.
    packed = {
        argument: np.zeros(array.shape, [("", "i1"), ("own", array.dtype)])["own"]
        for argument, array in entry.arguments.items()
    }
    for argument, array in entry.arguments.items():
        packed[argument][:] = array
    if "groups" in packed:
        packed["groups"] = pm.Groups(packed["groups"])
    got = compiled(**packed)
    got = (got.coef, got.intercepts, got.rss) if name == "grouped_nnls" else got
    wanted = entry()
    if hasattr(got, "x"):
        got, wanted = got.x, wanted[:1]
    assert_allclose(numbers_of(got), numbers_of(tuple(wanted)), rtol=1e-9, atol=1e-12)
