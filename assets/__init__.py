"""Styles, icons, example models and lessons."""
