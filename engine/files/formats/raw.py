"""A raw dump: little-endian values in C order, whose dtype and shape the user gives."""

from __future__ import annotations

import math

from ...access import AccessPolicy
from ...errors import FileError
from ...file_versions import FileVersion
from ..options import ReadOptions
from ..storage import Extent, carrier_of
from ..tensor import Contents, NamedTensor


def read(version: FileVersion, policy: AccessPolicy, options: ReadOptions) -> Contents:
    path = version.path
    if options.dtype is None:
        raise FileError(
            f"{path} is in no format that nanscope knows: "
            "if it is a raw dump, pass --dtype (and --shape)"
        )
    carrier = carrier_of(options.dtype)
    if options.big_endian:
        carrier = carrier.newbyteorder(">")
    nbytes = version.size
    count, spare = divmod(nbytes, carrier.itemsize)
    if spare:
        raise FileError(
            f"{path} has {nbytes:,} bytes, which is not a whole number of {options.dtype} "
            "values: it is truncated, or --dtype is wrong"
        )
    wanted = (-1,) if options.shape is None else options.shape
    known = math.prod(length for length in wanted if length != -1)
    shape = tuple(count // max(1, known) if length == -1 else length for length in wanted)
    if math.prod(shape) != count:
        raise FileError(
            f"{path} holds {count:,} {options.dtype} values ({nbytes:,} bytes), which do not fit "
            f"the shape {list(wanted)}: it is truncated, or --shape or --dtype is wrong"
        )
    extent = Extent(file=version, offset=0, carrier=carrier)
    return Contents((NamedTensor(path, path.stem, options.dtype, shape, extent),))
