"""The reference executor: numpy answers for one node at a time, without onnxruntime."""
