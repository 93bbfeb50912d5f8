"""What lessons are made of, and their notebooks. The lessons themselves are in assets."""
