"""Fits on Dask arrays and frames, for one factor. No rows travel to the client.

The arguments that have a row each are Dask collections with the same partitions. Arrays with known
chunks are rechunked to match, and frames with known divisions are repartitioned.

`nnls_batch` is the package's own, which is lazy on a Dask array.
"""

from ..._base._extras import needs_extra

with needs_extra("dask"):
    from ..._nnls._batch import nnls_batch
    from ._grouped import demean, grouped_nnls
    from ._ranker import fit_ranker

__all__ = ["demean", "fit_ranker", "grouped_nnls", "nnls_batch"]
