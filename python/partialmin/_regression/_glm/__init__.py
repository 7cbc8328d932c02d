"""Poisson and logit fits beside any block. docs/mathematics.md has the method."""
