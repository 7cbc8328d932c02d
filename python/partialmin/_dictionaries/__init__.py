"""Dictionaries of orthonormal atoms: min |A - Z U'|^2 subject to U'U = I.

The best Z is A U. That leaves the maximum of trace(U'A'A U), which needs only the Gram matrix.
"""
