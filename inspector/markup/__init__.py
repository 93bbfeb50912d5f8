"""Pieces of HTML in which names stay text, and the styles and symbols that go with them."""
