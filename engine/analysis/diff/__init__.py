"""Two models on the same inputs, or two tensor files: what differs, and which node did it."""
