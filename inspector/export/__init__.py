"""Saved pages: one module of sections for each command, and the page around them."""
