"""`nanscope watch` on real training programs: healthy, and with a fault planted at step 12.

Usage: python benchmarks/watch_trials.py [trainer] [resnet] [lightning]
It needs transformers, accelerate and lightning, and downloads DistilGPT-2.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

STEPS, FAULT_STEP = 20, 12
# The planted origin of each trial: its phase, its cause, and how its module's name ends.
EXPECTED = {
    "trainer": ("backward", "division_by_zero", "h.3.mlp"),
    "resnet": ("forward", "overflow", "embedder.convolution"),
    "lightning": ("forward", "zero_over_zero", "normalise"),
}


def trainer(is_faulty):
    import transformers

    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    texts = (Path(__file__).parent / "texts.txt").read_text(encoding="utf-8")
    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts[:4000]).input_ids
    rows = [tokens[i : i + 16] for i in range(0, 16 * 2 * STEPS, 16)]
    calls = iter(range(10**6))

    def rescale(module, inputs, output):
        output = output * (not is_faulty or next(calls) != FAULT_STEP)
        return output + 1e-3 * output.square().mean(-1, keepdim=True).sqrt()

    if is_faulty:
        model.transformer.h[3].mlp.register_forward_hook(rescale)
    settings = transformers.TrainingArguments(
        "out",
        max_steps=STEPS,
        per_device_train_batch_size=2,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    transformers.Trainer(model, settings, train_dataset=data).train()


def resnet(is_faulty):
    import torch
    import transformers

    torch.manual_seed(0)
    shape = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [16, 32, 64, 128]}
    config = transformers.ResNetConfig(embedding_size=16, num_labels=10, **shape)
    model = transformers.ResNetForImageClassification(config)
    optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    scaler = torch.amp.GradScaler("cpu")
    for step in range(STEPS):
        images, labels = torch.randn(4, 3, 48, 48), torch.randint(10, (4,))
        if is_faulty and step == FAULT_STEP:
            images[2] = images[2].sign() * 60000  # 16-bit pixels, not normalised
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(pixel_values=images, labels=labels).loss
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()


def lightning(is_faulty):
    import lightning
    import torch

    class Normalise(torch.nn.Module):
        def forward(self, x):
            return x / x.norm(dim=1, keepdim=True)

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.normalise, self.head = Normalise(), torch.nn.Linear(8, 3)

        def training_step(self, batch, index):
            return torch.nn.functional.cross_entropy(self.head(self.normalise(batch[0])), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    x, y = torch.randn(4 * STEPS, 8), torch.randint(3, (4 * STEPS,))
    x[4 * FAULT_STEP + 1] *= not is_faulty
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), 4, num_workers=1)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=1, gradient_clip_val=1, **quiet).fit(Classifier(), loader)


def trial(name, state):
    """Whether the command gives the expected answer."""
    with tempfile.TemporaryDirectory() as folder:
        words = [
            "watch",
            "--report",
            "report.json",
            Path(__file__).absolute(),
            "--run",
            name,
            state,
        ]
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "nanscope", *words], cwd=folder, capture_output=True, text=True
        )
        file = Path(folder, "report.json")
        if not file.exists():
            sys.exit(done.stderr)
        report = json.loads(file.read_text(encoding="utf-8"))
    if state == "healthy":
        is_right = (done.returncode, report["backward_passes"]) == (0, STEPS)
    else:
        phase, cause, module = EXPECTED[name]
        origin = next(iter(report["origins"]), {})
        found = done.returncode, report["step"], origin.get("phase"), origin.get("cause")
        is_right = found == (1, FAULT_STEP, phase, cause) and origin["module"].endswith(module)
    print(
        f"{name}, {state}: {'right' if is_right else 'WRONG'}, {time.perf_counter() - start:.0f} s"
    )
    print(done.stdout[done.stdout.rfind(report["verdict"].upper()) :], flush=True)
    print(done.stderr[-3000:] * (not is_right), end="")
    return is_right


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        globals()[sys.argv[2]](sys.argv[3] == "faulty")
    else:
        results = [
            trial(x, state) for x in sys.argv[1:] or EXPECTED for state in ("healthy", "faulty")
        ]
        sys.exit(not all(results))
