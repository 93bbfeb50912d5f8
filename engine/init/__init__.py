"""Initialisers, fans and signal propagation."""
