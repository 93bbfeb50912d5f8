import numpy as np

from support.versions import newest_opset


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.int(0, len(options) - 1)]

    def maybe(self, value):
        return self.pick(None, value)

    def flag(self):
        return self.int(0, 1)

    def int(self, low, high):
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def opset(self, first=9, last=24):
        return self.int(first, max(first, min(last, newest_opset())))

    def shape(self, low=1, high=4):
        return self.ints(1, 5, self.int(low, high))

    def axis(self, rank, opset=11):
        return self.int(-rank if opset >= 11 else 0, rank - 1)

    def axes(self, rank, opset=11):
        chosen = self.rng.permutation(rank)[: self.int(1, rank)].tolist()
        return [axis - rank * self.flag() * (opset >= 11) for axis in chosen]

    def floats(self, *shape):
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def uniform(self, low, high, *shape):
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def integers(self, low, high, *shape, dtype=np.int64):
        return np.asarray(self.rng.integers(low, high + 1, shape), dtype)

    def bytes(self, dtype, *shape):
        # Without VNNI, onnxruntime adds pairs of uint8 × int8 products in 16 bits, which saturate.
        low, high = (0, 255) if dtype == np.uint8 else (-64, 63)
        return self.integers(low, high, *shape, dtype=dtype)


def int64(values):
    return None if values is None else np.array(values, np.int64)
