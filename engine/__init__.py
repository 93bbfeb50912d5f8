"""Numbers in, frozen results out. Private, and free of anything that draws."""
