"""Grouped fits, in memory and in a stream."""
