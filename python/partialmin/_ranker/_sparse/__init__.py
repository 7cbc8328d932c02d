"""A ranker on sparse columns. Learned positions can be such columns too."""
