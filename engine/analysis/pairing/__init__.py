"""Two models lined up and measured against each other, for `diff` and `fix --quantised`."""
