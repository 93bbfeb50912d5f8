"""The reference check: a plain run against a strict run of the reference."""
