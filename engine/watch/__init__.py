"""Watching a running program: PyTorch's operators, and onnxruntime's sessions."""
