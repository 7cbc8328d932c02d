"""Functions on ragged lists."""
