"""Rows against the levels of several factors."""
