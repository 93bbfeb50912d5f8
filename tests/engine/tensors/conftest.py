import pytest

from nanscope.engine.tensors import (
    chunks,
    comparison,
    detection,
    kernel,
    pattern,
    pooling,
    statistics,
)


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Small arrays then cross as many chunk borders, and threads, as large ones do."""
    for module in (chunks, detection, pattern):
        monkeypatch.setattr(module, "CHUNK_BYTES", 128)
    for module in (comparison, statistics):
        monkeypatch.setattr(module, "_CHUNK", 23)
    monkeypatch.setattr(kernel, "PART_BYTES", 40)
    monkeypatch.setattr(pooling, "CHUNK_BYTES", 32)
    monkeypatch.setattr(chunks, "THREADED_BYTES", 1024)
    monkeypatch.setattr(chunks, "_cores", lambda: 3)
