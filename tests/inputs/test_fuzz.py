"""Odd arguments and damaged states give an answer or a clear error, and never a crash."""

import contextlib
import copy
import pickle
import struct
import warnings

import numpy as np
import pytest

import partialmin as pm
from calls import sample_calls
from partialmin._results import _storage
from stored_samples import CODES, SAMPLES, P, Z

pytestmark = [
    pytest.mark.may_fall_back,
    pytest.mark.parametrize("backend", ["numpy", pm.info().isa], indirect=True),
]

SCALARS = [
    None,
    "x",
    -1,
    0,
    2**63,
    10**400,
    np.nan,
    np.inf,
    1e-320,
    True,
    1j,
    (),
    [[]],
    {},
    object(),
]


def mutations(value, rng):
    yield from SCALARS
    if isinstance(value, np.ndarray) and value.size > 0:
        yield from (value[:0], value[1:], value[::-1], value[None], value[..., None], value.T)
        yield from (value.astype(kind) for kind in (object, str))
        if value.dtype.kind in "biuf":
            yield from (value.astype(kind) for kind in (bool, np.uint8, ">f4", "m8[s]"))
            for odd in (-1, 2**31, 2**62, np.nan, -np.inf, 1e308, 5e-324):
                changed = value.astype(np.result_type(value, np.asarray(odd)))
                changed.flat[rng.integers(value.size)] = odd
                yield changed


def streamed(n_features=3, window=None, decay=1.0, z=Z, p=P, group=CODES, weights=None):
    stream = pm.StreamingGroupedNNLS(n_features, window=window, decay=decay)
    stream.add(z, p, group, weights=weights)
    stream.solve()


def entry_points():
    table, w, y = np.c_[CODES, np.arange(40) // 7], 1 + P**2, 1.0 * (P > 0)
    options = {"out": None}
    calls = {name: (getattr(pm, name), arguments) for name, arguments in sample_calls(5).items()}
    for name, (_, arguments) in calls.items():
        arguments |= {"l2": 0.0} if "nnls" in name else options
    return calls | {
        "nnls_batch": (pm.nnls_batch, {"A": Z, "B": Z.T, "weights": w, "total": 1, "maxiter": 9}),
        "NNLS": (
            lambda A, b, out: pm.NNLS(A).solve(b, out=out),
            {"A": Z, "b": P, "out": np.ones(3)},
        ),
        "stream": (
            streamed,
            {
                "n_features": 3,
                "window": 9,
                "decay": 1,
                "z": Z,
                "p": P,
                "group": CODES,
                "weights": w,
            },
        ),
        "from_codes": (pm.Groups.from_codes, {"codes": CODES, "n_groups": 3}),
        "table": (
            pm.grouped_nnls,
            {"Z": Z, "p": P, "groups": table, "weights": w, "cov": "cluster", "clusters": CODES},
        ),
        "FixedEffects": (
            lambda **given: pm.demean(Z, pm.FixedEffects(**given)),
            {"factors": table, "tol": 1e-8, "maxiter": 9},
        ),
        "Projector": (lambda **given: pm.demean(P, pm.Projector(**given)), {"G": Z, "weights": w}),
        "fit_ranker": (pm.fit_ranker, {"X": Z, "y": y, "groups": CODES, "exposure": w, "l2": 1}),
        "ndcg": (pm.ndcg, {"scores": P, "labels": y, "groups": CODES, "k": 3}),
        "optimal_scoring": (
            pm.optimal_scoring,
            {"X": Z, "y": CODES, "weights": w, "ordered": True},
        ),
        "pca": (pm.pca, {"A": Z, "k": 2, "center": True}),
        "orthogonal_nmf": (pm.orthogonal_nmf, {"A": Z, "k": 2}),
    }


@pytest.mark.parametrize("name", entry_points())
def test_odd_arguments(backend, name):
    (function, arguments), rng, faults = entry_points()[name], np.random.default_rng(0), []
    with warnings.catch_warnings(action="ignore"):
        for argument, value in arguments.items():
            for odd in mutations(value, rng):
                try:
                    function(**copy.deepcopy(arguments) | {argument: odd})
                except Exception as error:
                    if type(error) not in (TypeError, ValueError):
                        faults.append(f"{argument}={odd!r:.40}: {error!r:.90}")

    assert faults == []


def load(original, state):
    blank = type(original).__new__(type(original))
    blank.__setstate__(state)
    return blank


def nested_numbers(value):
    """As a pickle spells them. Round ones could be found in the wrong place."""
    if isinstance(value, dict | list | tuple):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from nested_numbers(entry)
    elif isinstance(value, np.ndarray) and value.dtype == float and value.size > 2:
        yield value.tobytes("A")
    elif type(value) is float and value % 1 > 0:
        yield struct.pack(">d", value)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_pickle_with_a_damaged_number_is_refused(backend, name):
    """The damage leaves a well-formed pickle, so only our own checksum can see it."""
    original = SAMPLES[name][0]()
    data, state = pickle.dumps(original, protocol=4), original.__getstate__()
    arrays = [value for value in state.values() if isinstance(value, np.ndarray) and value.size]
    places = [data.index(array.tobytes("A")) for array in arrays if array.dtype.kind in "fi"]
    places = places or [data.index(number) for number in nested_numbers(state)]

    assert places
    for at in places:
        with pytest.raises(ValueError, match="damaged: its checksum"):
            pickle.loads(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


@pytest.mark.parametrize("name", SAMPLES)
def test_an_altered_state_is_refused(backend, name):
    original = SAMPLES[name][0]()
    state = original.__getstate__()

    for field, value in state.items():
        altered = [{key: state[key] for key in state.keys() - {field}}, state | {field: "other"}]
        if isinstance(value, np.ndarray) and value.size > 0:
            flipped = value.copy(order="C")
            flipped.reshape(-1).view(np.uint8)[0] ^= 1
            altered += [state | {field: value[:-1]}, state | {field: flipped}]
        for damaged in altered:
            with pytest.raises(ValueError, match=r"damaged|upgrade"):
                load(original, damaged)


@pytest.mark.parametrize(
    "name", [name for name in SAMPLES if not name.endswith(("fit", "result", "optimality"))]
)
@pytest.mark.slow
def test_a_fresh_checksum_does_not_let_damage_crash_the_compiled_code(backend, name):
    (make, answer), rng, refused = SAMPLES[name], np.random.default_rng(0), 0
    original = make()
    fields = original.__getstate__()
    del fields["checksum"]

    with warnings.catch_warnings(action="ignore"):
        for field, value in list(fields.items())[1:]:
            for odd in mutations(value, rng):
                refused += 1
                with contextlib.suppress(Exception):
                    answer(load(original, _storage.pack(**fields | {field: odd})))
                    refused -= 1

    assert refused > 0
    np.testing.assert_array_equal(answer(load(original, _storage.pack(**fields))), answer(make()))
