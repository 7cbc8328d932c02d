"""Statuses, result records, summaries, and how they are stored."""
