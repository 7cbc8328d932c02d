"""Estimators for scikit-learn's pipelines and searches.

Those that need groups get them from a column of ``X``, named by ``group_column``, or from the
argument ``groups``. The column works with every search and scorer. The argument needs metadata
routing, which they ask for by default.
"""

from ..._base._extras import needs_extra

with needs_extra("sklearn"):
    from ._eigenproblems import OptimalScoring, OrthogonalNMF
    from ._grouped import GroupDemeaner, GroupedNNLS
    from ._ranker import ListwiseRanker

__all__ = ["GroupDemeaner", "GroupedNNLS", "ListwiseRanker", "OptimalScoring", "OrthogonalNMF"]
