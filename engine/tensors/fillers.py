"""The finite numbers that models use for -Inf in a mask: -1,000, -10,000, -1e9, the dtype's least.

Each use has its own threshold, because each has another cost of being wrong.
"""

# When two tensors are compared, a filler must not set the scale by which the rest are judged. One
# that replaces values is equal on both sides. One that is added keeps their errors.
EQUAL_FILLER = 1e4
ADDED_FILLER = -900.0
# What a trace trusts to hide a wrong score: BERT's -10,000, which bfloat16 rounds to -9,984.
HIDING_FILLER = 9_984
# Below this a stored number can only be a filler. A forecast lets it saturate, unranked.
CERTAIN_FILLER = -1e8
