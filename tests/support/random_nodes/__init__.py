"""Seeded random nodes, with attributes, shapes and opsets from 9 up.

A maker stays inside what onnxruntime gets right; docs/reference.md lists where it does not.
"""

from support.random_nodes import classical, microsoft, others, spatial, tensors
from support.random_nodes.draw import Draw

MAKERS = {
    name.removeprefix("make_"): maker
    for module in (tensors, spatial, others, microsoft, classical)
    for name, maker in vars(module).items()
    if name.startswith("make_")
}


def random_node(kind, seed):
    return MAKERS[kind](Draw(seed))
