"""Counting and locating NaN and Inf in files."""
