"""One reader for each format. Each has `read(path, policy, options) -> Contents`."""
