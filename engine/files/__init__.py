"""One reader for each format, all yielding the same lazy named tensor."""
