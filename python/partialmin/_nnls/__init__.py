"""Least squares with bounds: single, prepared and batched."""

from .._base._released_paths import forward_public_names

__getattr__ = forward_public_names(__name__)
