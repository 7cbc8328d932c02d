"""Rows sorted into the groups of one factor, and their means."""
