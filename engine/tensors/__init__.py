"""Dtypes, the scan kernel, statistics and pooling."""
