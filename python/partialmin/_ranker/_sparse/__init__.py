"""A ranker on sparse columns. Learned positions are such columns too, one for each position."""
