"""What to tell someone who gives a picture or a sound as a model's input."""

from __future__ import annotations

from pathlib import Path

from ..errors import FileError
from .signature import Declared

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic", ".avif")
_SOUNDS = (".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff")


def media_error(path: Path, declared: Declared | None) -> FileError | None:
    """For a picture, a sound or a folder of them: an error with the lines that save an .npz."""
    files = sorted(path.iterdir()) if path.is_dir() else [path] * path.exists()
    media = next((file for file in files if file.suffix.lower() in _PICTURES + _SOUNDS), None)
    if media is None or declared is None:
        return None
    if media.suffix.lower() in _PICTURES:
        kind, imports = "picture", "import numpy as np; from PIL import Image"
        load = _picture_line(media, declared)
    else:
        kind, imports = "sound", "import numpy as np, soundfile"
        load = f"x = soundfile.read({str(media)!r}, always_2d=True)[0].mean(1)"
        load += {1: "", 3: "[None, None]"}.get(len(declared.dims or ()), "[None]")
    dtype = declared.dtype or "float32"
    save = f"np.savez({media.stem + '.npz'!r}, **{{{declared.name!r}: x.astype({dtype!r})}})"
    error = FileError(
        f"{media} is a {kind}, and input {declared.name!r} is {declared}. Save it as an .npz, "
        "adding the preprocessing that the model was trained with:"
    )
    error.lines = (imports, load, save)
    return error


def _picture_line(picture: Path, declared: Declared) -> str:
    dims = (None, None, None, *(declared.dims or ()))[-3:]
    is_last = dims[2] in (1, 3) and dims[0] not in (1, 3)  # where the channels are
    channels, *sides = (dims[2], *dims[:2]) if is_last else dims
    height, width = (side if isinstance(side, int) else 224 for side in sides)
    image = f"Image.open({str(picture)!r}).convert({'L' if channels == 1 else 'RGB'!r})"
    line = f"x = np.atleast_3d({image}.resize(({width}, {height})))"
    line += "" if is_last else ".transpose(2, 0, 1)"
    line += "" if len(declared.dims or ()) == 3 else "[None]"
    return line + ("" if "int" in (declared.dtype or "") else " / 255")
