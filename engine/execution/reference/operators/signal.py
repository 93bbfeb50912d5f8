"""The short-time Fourier transform."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .common import Array


def stft(
    signal: Array,
    frame_step: Array,
    window: Array | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int = 1,
) -> Array:
    samples: Array = signal.astype(np.float64, order="C")
    if signal.ndim == 3:  # PyTorch also exports real signals without the last axis
        samples = (samples.view(np.complex128) if signal.shape[2] == 2 else samples).squeeze(2)
    length = samples.shape[1] if window is None else len(window)
    if frame_length is not None:
        length = frame_length.item()
    frames = sliding_window_view(samples, length, 1)[:, :: frame_step.item()]
    if window is not None:
        frames = frames * window
    spectrum = np.fft.fft(frames)[..., : length // 2 + 1 if onesided else length]
    return np.stack([spectrum.real, spectrum.imag], -1)
