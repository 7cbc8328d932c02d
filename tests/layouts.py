"""The ways in which an array can lie in memory."""

import pickle

import numpy as np


def read_only(array):
    copy = array.copy()
    copy.setflags(write=False)
    return copy


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def packed_field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", np.int32)])
    records["value"] = array
    return records["value"]


class Subclass(np.ndarray):
    pass


LAYOUTS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 3, axis=-1)[..., ::3],
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
    "packed field": packed_field,
    "unpickled": lambda array: pickle.loads(pickle.dumps(array)),
    "subclass": lambda array: array.view(Subclass),
    "list": np.ndarray.tolist,
}
