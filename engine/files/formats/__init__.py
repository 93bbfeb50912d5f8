"""One reader for each format; `table.py` lists them."""
