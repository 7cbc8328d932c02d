"""From a formula and a data frame to a fit. This chooses rows and columns, and does no numerics."""

from ..._base._extras import needs_extra

with needs_extra("formula"):
    import formulaic  # noqa: F401
