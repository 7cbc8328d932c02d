"""Factorising, and group means."""
