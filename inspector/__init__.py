"""nanscope: the inspector for numerical faults in neural networks."""
