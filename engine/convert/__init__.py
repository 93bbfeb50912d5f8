"""Converting a model to float16 or bfloat16, for `fix` and `trace --as`."""
