"""Which format a file is in, told by its first bytes and then by its name."""

from __future__ import annotations

import io
import pickletools
import re
import warnings
from collections import deque
from contextlib import suppress
from pathlib import Path, PurePath

from ..access import LFS_POINTER, NO_FILE
from ..errors import FileError
from ..file_versions import FileVersion
from ..foreign import foreign_format
from .encodings import encoding_of
from .failures import NotTensorsError, NoWeightsError, reading
from .formats.table import BY_SUFFIX, Format, format_by_content
from .options import NO_OPTIONS, ReadOptions

_HEAD_BYTES = 16_384

_PICKLE = (
    rb"\x80[\x02-\x05][\x95\]}()cXU\x8c]"
    rb"|\([dl]p[01]\n|[}\]]q[\0\1]|c[a-z_][\w.]+\n\w+\n(p[01]\n|q[\0\1])"  # protocols 0, 1
)
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")
_RANK_SUFFIX = ".distcp"  # what one rank wrote of a torch.distributed checkpoint
_WEB_PAGE = re.compile(r"\s*<(!doctype|html|\?xml)", re.IGNORECASE)
TENSOR_SUFFIXES = (*BY_SUFFIX, *_PICKLE_SUFFIXES, ".bin", ".raw", ".msgpack")
# Pictures, sound, documents, logs, code and tokenizers: what lies beside a checkpoint.
_HARMLESS = re.compile(
    r".*\.(png|jpe?g|gif|webp|bmp|ico|svg|mp[34]|wav|flac|ogg|webm|pdf|docx|pptx|md|rst|html?"
    r"|log|ya?ml|toml|ipynb|py[ci]?|so|dll|dylib|ttf|woff2?|spm|tiktoken|lock|metadata)"
    r"|(tokenizer|spiece|sentencepiece|spm).*\.model|\.ds_store|thumbs\.db",
    re.IGNORECASE,
)
_APPLE_DOUBLE = b"\0\x05\x16\x07"  # the ._name files that macOS leaves on other disks
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19\x1c-\x1f\x7f]")
_SEPARATOR = re.compile(r"[\s,;]", re.ASCII)
_TOP_OF_NON_FINITE = re.compile(r"[|~\x80-\U0010ffff]")  # how a NaN's or an Inf's bytes decode
_NUMBER = re.compile(r"[-+(]?(\d[\d.]*(e[-+]?\d+)?|\.\d+|nan|inf(inity)?)\)?", re.IGNORECASE)


def identify(path: Path, options: ReadOptions, *, named: bool = True) -> Format:
    """`named` is false for a file that was only met in a folder, and may be anything."""
    if not path.is_file():
        path.stat()
        raise FileError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    suffix = path.suffix.lower()
    if suffix == _RANK_SUFFIX and (head or named):
        raise FileError(
            f"{path} is one rank's part of a torch.distributed checkpoint: "
            "name its folder, which needs a sound .metadata file that lists it"
        )
    found = format_by_content(head)
    if found == Format.NPZ and suffix == ".keras":
        return Format.KERAS
    if found == Format.NPZ and suffix in _WORKBOOK_SUFFIXES:
        raise FileError(f"{path} is a workbook: save the sheet as CSV")
    if found and (named or found != Format.NPZ or not _HARMLESS.fullmatch(path.name)):
        return found
    if not named and is_harmless(path, head):
        raise NotTensorsError(f"{path} holds no tensors")
    if not head:
        raise FileError(f"{path} is empty")
    refuse_lfs_pointer(path)
    likely = format_by_content(head, certain=False)
    is_table = BY_SUFFIX.get(suffix) == Format.TABLE
    text = None if likely else _as_text(head, options.encoding, may_be_padded=is_table)
    if _is_pickle(head, doubted=bool(options.dtype)) or suffix in _PICKLE_SUFFIXES:
        raise FileError(
            f"{path} is a pickle, which could run any code and is never opened: "
            "save the tensors as .safetensors or .npz"
        )
    if text is None and (description := foreign_format(head)):
        raise FileError(f"{path} is {description}")
    if options.dtype and suffix not in BY_SUFFIX and not (text and _is_document(path, text)):
        return likely if likely and _reads_as(likely, path) else Format.RAW
    if text is not None:
        return _identify_text(path, text)
    found = likely or BY_SUFFIX.get(suffix, Format.RAW)
    if found == Format.TABLE:
        raise FileError(
            f"{path} is damaged, or is not a text table: it holds binary data, "
            "or needs another --encoding"
        )
    return found


def is_harmless(path: PurePath, head: bytes) -> bool:
    """Whether a file that nobody asked for by name can be passed over without a doubt."""
    if head.startswith(_APPLE_DOUBLE) or _HARMLESS.fullmatch(path.name):
        return True
    if path.suffix.lower() in TENSOR_SUFFIXES:
        return False
    text = _as_text(head)
    if head.startswith(LFS_POINTER):
        return path.suffix.lower() in (".json", ".txt") and not _is_index(path, "")
    return text is not None and not _looks_like_data(path, text)


def stands_alone(path: Path) -> bool:
    """Whether the file's first bytes prove a format that needs no other file to describe it."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix != _RANK_SUFFIX and format_by_content(file.read(_HEAD_BYTES)) is not None
    return False


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise FileError(f"{path} is a git-lfs pointer, not the file itself: run `git lfs pull`")


def _as_text(
    head: bytes, encoding: str | None = None, *, may_be_padded: bool = False
) -> str | None:
    """None for binary data. Fixed-width exports pad a table's labels with NULs."""
    encoding = encoding or encoding_of(head, is_whole=len(head) < _HEAD_BYTES)
    text = head.decode(encoding, errors="replace")
    if may_be_padded:
        text = text.replace("\0", "") or text
    # Almost any bytes decode as UTF-16, so without a mark it must be mostly ASCII too.
    unmarked = encoding.endswith(("-le", "-be"))
    if _CONTROL.search(text) or (unmarked and len(text.encode("ascii", "ignore")) < len(text) / 2):
        return None
    # A dump that repeats one value may have no control character, and that value is often NaN.
    is_dump = unmarked or 2 * len(_TOP_OF_NON_FINITE.findall(text)) >= len(text) > 0
    return None if is_dump and not _SEPARATOR.search(text) else text


def _is_index(path: PurePath, text: str) -> bool:
    return path.name.lower().endswith(".index.json") or (
        text.lstrip().startswith("{") and bool(re.search(r'"weight_map"\s*:\s*\{', text))
    )


def _is_pickle(head: bytes, *, doubted: bool) -> bool:
    """A raw dump may start as a pickle does, but does not go on so."""
    if not re.match(_PICKLE, head, re.DOTALL):
        return False
    opcodes = io.BytesIO(head)
    try:
        with warnings.catch_warnings(action="ignore"):
            deque(pickletools.genops(opcodes), maxlen=0)
    except (ValueError, MemoryError, OverflowError):
        return not doubted or opcodes.tell() == _HEAD_BYTES
    return True


def _is_document(path: PurePath, text: str) -> bool:
    """Text of a kind that we know, and so no raw dump whose bytes happen to be printable."""
    return bool(_WEB_PAGE.match(text) or re.match(r'\s*\{\s*"\w', text)) or _looks_like_data(
        path, text
    )


def _reads_as(likely: Format, path: Path) -> bool:
    """A raw dump may start as protobuf does, but does not go on so."""
    try:
        # This only parses: no external data is opened.
        with reading(path), suppress(NoWeightsError):
            likely.reader().read(FileVersion.of(path), NO_FILE, NO_OPTIONS)
    except FileError:
        return False
    return True


def _looks_like_data(path: PurePath, text: str) -> bool:
    """An index, or text with many lines of numbers, or of labels and measurements."""
    if _is_index(path, text):
        return True
    if re.match(r'\s*([{<]|\[\s*[{"])', text):
        return False
    numeric_lines = 0
    lines = [line for line in text.splitlines() if line.strip()]
    for line in lines:
        words = re.findall(r'[^\s,;|"\[\]]+', line)
        numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
        has_fraction = re.search(r"(?<![\w.=])\d+[.,]\d+(?![\d.])|(?i:\b(nan|inf)\b)", line)
        is_row = 2 * numbers >= len(words) or re.search(r"[,;|]\S|\t", line)
        numeric_lines += 2 * numbers > len(words) or bool(numbers and has_fraction and is_row)
    return numeric_lines > 0 and numeric_lines >= len(lines) / 3


def _identify_text(path: Path, text: str) -> Format:
    if _WEB_PAGE.match(text):
        raise FileError(f"{path} is a web page, not tensors: its download probably failed")
    if _is_index(path, text):
        return Format.SHARD_INDEX
    by_suffix = BY_SUFFIX.get(path.suffix.lower(), Format.TABLE)
    if by_suffix != Format.TABLE and not _looks_like_data(path, text):
        return by_suffix
    if text.lstrip().startswith("{"):
        raise FileError(f"{path} is JSON, but not the index of a sharded checkpoint")
    if path.suffix.lower() == ".bin" and not _looks_like_data(path, text):
        return Format.RAW
    return Format.TABLE
