"""The linear algebra that several families share: rank, centring and row sums."""
