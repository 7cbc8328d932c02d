"""Fits with an intercept for each group, on rows in memory or in a stream."""
