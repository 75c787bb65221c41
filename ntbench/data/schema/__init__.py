"""Building a `GraphSet` from named columns: the load options, and the inference of each column's role and type."""
