"""Functions on ragged lists: segment operations, losses and metrics."""
