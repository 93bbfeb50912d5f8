"""Reading a text table the same however it was saved: its cells, its dialect, its layout."""
