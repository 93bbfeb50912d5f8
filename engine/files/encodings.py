"""The encoding of a text file."""

from __future__ import annotations

from typing import BinaryIO

# Numbers are ASCII, and a few names are too little to tell one legacy code page from another.
_CANDIDATES = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
_FEWEST_BYTES = 64  # chardet looks for UTF-16 and UTF-32 only in a sample of some length
_BLOCK_BYTES = 1 << 16


def encoding_of(sample: bytes, *, is_whole: bool) -> str:
    """The codec for text that starts with `sample`. Whether it is text at all is not decided."""
    import chardet  # slow to import, and most files are not text

    sample = sample.replace(b"\x1b", b" ")  # or a terminal's colours would pass for binary data
    sample *= 1 + _FEWEST_BYTES // max(1, len(sample))
    found = chardet.detect(
        sample,
        max_bytes=max(1, len(sample) - (not is_whole)),  # it then allows a character cut in two
        include_encodings=_CANDIDATES,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


def encoding_of_file(file: BinaryIO) -> str:
    """The codec for a whole file, whose first accent may come after a million numbers."""
    before, block = b"", file.read(_BLOCK_BYTES)
    while block.isascii() and (following := file.read(_BLOCK_BYTES)):
        before, block = block, following
    rest = file.read(_BLOCK_BYTES)
    return encoding_of(before + block + rest, is_whole=len(rest) < _BLOCK_BYTES)
