"""File formats that nanscope knows by their first bytes, and does not read."""

from __future__ import annotations

import re

_FORMATS = {
    rb"..\0\0ORTM": "a model in onnxruntime's own .ort format: use the .onnx that it was made from",
    rb"..\0\0TFL3": "a TensorFlow Lite model: use the checkpoint that it was made from",
    rb"..\0\0ET\d\d": "an ExecuTorch program: use the checkpoint that it was made from",
    rb"lmgg|fmgg|tjgg|algg": "in a GGML format from before GGUF: convert it to GGUF",
    rb"PAR1": "a Parquet file: export its columns as .npz or .csv",
    rb"ARROW1": "an Arrow file: export its columns as .npz or .csv",
    rb"MATLAB ": "a MATLAB file: export its arrays as .npz",
    rb"CDF[\x01\x02\x05]": "a classic netCDF file: export its arrays as .npz",
    rb"SQLite format 3": "an SQLite database: export its columns as .csv",
    rb"\xd0\xcf\x11\xe0": "an Office document: save the sheet as CSV",
    rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0\xe1\xee]|GIF8[79]a": "a picture, not tensors",
    rb"RIFF.{4}(WAVE|WEBP|AVI )|fLaC|OggS": "a sound, picture or film, not tensors",
    rb"%PDF-": "a PDF document, not tensors",
    rb"\x1f\x8b\x08[\0-\x1f]": "compressed with gzip: unpack it first",
    rb"BZh[1-9]1AY": "compressed with bzip2: unpack it first",
    rb"\xfd7zXZ\0": "compressed with xz: unpack it first",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it first",
    rb"\x04\x22\x4d\x18": "compressed with lz4: unpack it first",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|.{257}ustar[\0 ]": "an archive: unpack it first",
}


def foreign_format(head: bytes) -> str | None:
    """What a file with these first bytes is, and what to do about it; None if we cannot tell."""
    return next(
        (what for start, what in _FORMATS.items() if re.match(start, head, re.DOTALL)), None
    )
