"""How much the kernel takes at a time, so that only its first pass waits for memory."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_USUAL_L2_BYTES = 1 << 20  # where the system does not say, as outside Linux
# Less than this loses more to handing over the interpreter lock than it gains from the cache.
_FEWEST_BYTES = 512 << 10


def resident_bytes(caches: Path = _CACHES) -> int:
    """Half of a core's L2 cache, which leaves room for the flags that a comparison writes."""
    size = _USUAL_L2_BYTES
    with suppress(OSError, ValueError):
        for cache in caches.glob("index*"):
            if int((cache / "level").read_text()) == 2:
                size = int((cache / "size").read_text().strip().removesuffix("K")) << 10
    return max(size // 2, _FEWEST_BYTES)
