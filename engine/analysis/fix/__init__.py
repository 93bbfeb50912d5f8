"""Converting a model to mixed precision, and proving the result."""
