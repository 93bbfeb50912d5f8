"""The scales of GGUF's quantised blocks.

A block's values are small integers times a scale, plus or minus a second one in some types. Their
products with a finite float16 are far inside float32, so only a scale can make a value bad.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....tensors.dtypes import FLOAT_FORMATS

_HALF = FLOAT_FORMATS["float16"]
# Where a block keeps its float16 scales, counted in float16s. A negative place is from its end.
_HALF_SCALES = {
    **dict.fromkeys(("Q4_0", "Q5_0", "Q8_0", "IQ1_S", "IQ4_NL", "IQ4_XS"), (0,)),
    **dict.fromkeys(("IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"), (0,)),
    **dict.fromkeys(("Q4_1", "Q5_1", "Q4_K", "Q5_K"), (0, 1)),
    **dict.fromkeys(("Q3_K", "Q6_K", "TQ1_0", "TQ2_0"), (-1,)),
    "Q2_K": (-2, -1),
}
_MXFP4_OVERFLOW = 253  # the least exponent at which 6 × 2^(exponent − 127) is past float32


def telling_blocks(kind: str, blocks: NDArray[np.uint8]) -> NDArray[np.intp]:
    """The blocks that may hold NaN or Inf and, for each scale, the largest of the rest.

    That is every block, in a type whose scales we do not know.
    """
    scales, limit = _scales(kind, blocks)
    if not scales:
        return np.arange(len(blocks))
    if all(scale[scale.argmax()] < limit for scale in scales):
        return np.unique([scale.argmax() for scale in scales])
    chosen = np.logical_or.reduce([scale >= limit for scale in scales])
    chosen[[np.where(chosen, 0, scale).argmax() for scale in scales]] = True
    return np.flatnonzero(chosen)


def _scales(kind: str, blocks: NDArray[np.uint8]) -> tuple[list[NDArray[Any]], int]:
    """The bits of each scale's magnitude, and the least that can give NaN or Inf."""
    if kind == "MXFP4":
        return [blocks[:, 0].copy()], _MXFP4_OVERFLOW
    if kind == "NVFP4":  # four scales of seven bits, which all decode to finite numbers
        return [blocks[:, at] & 0x7F for at in range(4)], 0x80
    halves = []
    if kind == "IQ1_M":  # one float16, spread over the top nibbles of the last four words
        nibbles = blocks.view("<u2")[:, -4:] >> 12
        halves = [nibbles[:, 0] | nibbles[:, 1] << 4 | nibbles[:, 2] << 8 | nibbles[:, 3] << 12]
    elif kind in _HALF_SCALES:
        halves = [blocks.view("<u2")[:, at] for at in _HALF_SCALES[kind]]
    return [half & (_HALF.sign_bit - 1) for half in halves], _HALF.inf_bits
