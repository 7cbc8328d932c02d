"""Free blocks of variables beyond one factor: several fixed effects, or any matrix."""
