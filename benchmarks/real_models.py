#!/usr/bin/env python3
"""Fetch or build the real models and inputs that the benchmarks and the docs use.

Usage: real_models.py FOLDER
Needs: numpy onnx onnxruntime huggingface_hub transformers torch (torch only to export T5).
Files that FOLDER already holds are kept. Together they take 1.6 GB: never commit them.
"""

import os
import shutil
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

T5 = "google/flan-t5-small"
MINILM = "Xenova/all-MiniLM-L6-v2"
DOWNLOADS = {
    "minilm.onnx": (MINILM, "onnx/model.onnx"),
    "minilm_q8.onnx": (MINILM, "onnx/model_quantized.onnx"),
    "kokoro.onnx": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper.onnx": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "gpt2.safetensors": ("openai-community/gpt2", "model.safetensors"),
    "smollm2.safetensors": ("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"),
}
PLAIN = [
    "Translate English to German: The house is wonderful and the garden is full of flowers.",
    "Summarize: The committee met on Tuesday to discuss the budget, but no decision was reached.",
]
VARIED = [
    "Hi.",
    "Wie geht es dir heute? 12345 + 678 = ?",
    'Rules ***** a "name" is bound by = , := or import ; see ( 4.2 ) , [ 7 ] and { 9 } .',
    "Answer the question: which river runs through the oldest part of the town, and why?",
]


def export_t5_encoder(path: Path) -> None:
    import torch
    from transformers import T5EncoderModel

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.m = T5EncoderModel.from_pretrained(T5, attn_implementation="eager")

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
            return self.m(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    inputs, output = ["input_ids", "attention_mask"], "last_hidden_state"
    tokens = AutoTokenizer.from_pretrained(T5)(PLAIN, return_tensors="pt", padding=True)
    torch.onnx.export(
        Encoder().eval(),
        tuple(tokens[name] for name in inputs),
        path,
        dynamo=False,
        opset_version=17,
        input_names=inputs,
        output_names=[output],
        dynamic_axes={name: {0: "batch", 1: "sequence"} for name in [*inputs, output]},
    )


def convert_to_float16(source: Path, target: Path) -> None:
    """Convert as most people do today, with onnxruntime's own converter."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def write_inputs(folder: Path) -> None:
    t5 = AutoTokenizer.from_pretrained(T5)
    np.savez(folder / "t5_plain.npz", **t5(PLAIN, return_tensors="np", padding=True))
    np.savez(folder / "t5_varied.npz", **t5(VARIED, return_tensors="np", padding=True))
    hundred = Path(__file__).with_name("texts.txt").read_text(encoding="utf-8").splitlines()
    np.savez(folder / "t5_texts.npz", **t5(hundred, return_tensors="np", padding=True))

    minilm = AutoTokenizer.from_pretrained(MINILM)
    texts = [" ".join((PLAIN + VARIED)[i % 6 :] * 9) for i in range(7)] + ["A short one, padded."]
    for name, rows, length in (("minilm_8x256", texts, 256), ("minilm_2x64", texts[-2:], 64)):
        tokens = minilm(
            rows, return_tensors="np", padding="max_length", truncation=True, max_length=length
        )
        np.savez(folder / f"{name}.npz", **tokens)

    rng = np.random.default_rng(0)
    np.savez(
        folder / "piper.npz",
        input=rng.integers(3, 60, (1, 50)),
        input_lengths=np.array([50]),
        scales=np.array([0.667, 1.0, 0.8], np.float32),
    )
    np.savez(
        folder / "kokoro.npz",
        input_ids=rng.integers(43, 70, (1, 12)),
        style=rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        speed=np.array([1.0], np.float32),
    )


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in DOWNLOADS.items():
        if not (folder / name).exists():
            shutil.copyfile(hf_hub_download(*source), folder / name)
    if not (folder / "t5.onnx").exists():
        export_t5_encoder(folder / "t5.onnx")
    for name in ("t5", "minilm"):
        if not (folder / f"{name}_fp16.onnx").exists():
            convert_to_float16(folder / f"{name}.onnx", folder / f"{name}_fp16.onnx")
    write_inputs(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
