"""PyTorch checkpoints, read without running their code."""
