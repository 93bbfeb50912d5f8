"""A provider that sums float16 in float16, as onnxruntime does on ARM."""

from dataclasses import dataclass

import numpy as np
import pytest

from nanscope.engine.execution import prepared
from nanscope.engine.execution.executors import OnnxRuntime
from nanscope.engine.execution.stepper import strict_run
from nanscope.engine.models.job import Job
from support.commands import check
from support.models import save

TERMS = 8192
MODEL = f"""g (float16[4, {TERMS}] x, float16[{TERMS}, 16] w) => (float16[4, 16] y) {{
    [product] p = MatMul(x, w) \n y = Neg(p)
}}"""


def summed_in_half(x, w):
    products = (x[:, :, None].astype("f") * w).astype(np.float16)
    return np.add.accumulate(products, axis=1)[:, -1]


def run_with(product, tmp_path, monkeypatch, **options):
    @dataclass(frozen=True)
    class Provider(OnnxRuntime):
        def backend(self, *, fallback=True):
            backend = super().backend(fallback=fallback)
            honest = backend.run
            backend.run = lambda n, xs: [product(*xs)] if n.op_type == "MatMul" else honest(n, xs)
            return backend

        def open(self, model, *, optimise=True):
            return lambda values: strict_run(model, values, self.backend())

    monkeypatch.setattr(prepared, "executor_for", Provider)
    rng = np.random.default_rng(0)
    shapes = {"x": (4, TERMS), "w": (TERMS, 16)}
    inputs = {name: rng.normal(size=shape).astype(np.float16) for name, shape in shapes.items()}
    return check(Job(save(MODEL, tmp_path / "m.onnx"), (inputs,)), **options)


def test_a_healthy_sum_is_allowed_for_and_the_report_says_so(tmp_path, monkeypatch):
    report = run_with(summed_in_half, tmp_path, monkeypatch)
    assert report.outputs[0].relative_error > 0.01
    assert report.verdict == "agrees"
    assert any("sums float16 in float16" in warning for warning in report.warnings)


def test_the_users_own_tolerance_is_not_widened(tmp_path, monkeypatch):
    report = run_with(summed_in_half, tmp_path, monkeypatch, tolerance=0.01)
    assert report.verdict == "differs"


def off_by_two_percent(x, w):
    exact = x.astype("f") @ w.astype("f")
    return (exact * (1.02 if exact.size > 1 else 1)).astype(np.float16)


@pytest.mark.parametrize(
    "product",
    [off_by_two_percent, lambda x, w: summed_in_half(x, w) * np.float16(1.1 if len(x) > 1 else 1)],
    ids=["float32 sums", "past the allowance"],
)
def test_a_wrong_product_is_still_blamed(product, tmp_path, monkeypatch):
    report = run_with(product, tmp_path, monkeypatch)
    assert [node.name for node in report.divergences] == ["product"]
