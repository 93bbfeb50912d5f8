"""The watch and the guard of PyTorch programs. No other folder imports torch."""
