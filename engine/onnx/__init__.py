"""ONNX itself: the file, its graphs, operators and weights."""
