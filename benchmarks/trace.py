"""The cost of a trace. Usage: python benchmarks/trace.py MODELS

Polygraphy is listed if it is installed.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measure import best_seconds, nanscope_command, plain_run_command, print_table, process_cost
from onnx import helper, numpy_helper

import nanscope as ns

POLYGRAPHY = """
import sys, numpy
from polygraphy import constants
from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator
model = ModifyOutputs(OnnxFromPath(sys.argv[1]), outputs=constants.MARK_ALL)
runner = OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(model)))
results = Comparator.run([runner], data_loader=[dict(numpy.load(sys.argv[2]))])
Comparator.validate(results, check_inf=True)
"""


def whole_process(models: Path) -> None:
    model, inputs = models / "minilm.onnx", models / "minilm_8x256.npz"
    commands = {
        "one plain run": (plain_run_command(model, inputs), ""),
        "nanscope trace": (nanscope_command("trace", model, "--inputs", inputs), "2.6×, 1.8×"),
    }
    if importlib.util.find_spec("polygraphy"):
        polygraphy = [sys.executable, "-c", POLYGRAPHY, model, inputs]
        commands["Polygraphy, every tensor marked"] = (polygraphy, "")
    costs = {
        name: process_cost(command, repeats=1 if "Polygraphy" in name else 5)
        for name, (command, _) in commands.items()
    }
    assert not any(cost.exit_code for cost in costs.values()), costs
    plain = costs["one plain run"]
    rows = [
        (
            name,
            f"{cost.seconds:.2f} s ({cost.seconds / plain.seconds:.1f}×)",
            f"{cost.megabytes:,.0f} MB ({cost.megabytes / plain.megabytes:.1f}×)",
            commands[name][1],
        )
        for name, cost in costs.items()
    ]
    print_table(["MiniLM, 8×256", "time", "private memory", "target"], rows)


def chain_seconds(length: int, folder: Path) -> float:
    operators = ["Tanh", "Neg", "Abs", "Sigmoid"]
    nodes = [helper.make_node(operators[i % 4], [f"t{i}"], [f"t{i + 1}"]) for i in range(length)]
    ends = [[helper.make_tensor_value_info(f"t{i}", 1, [64, 64])] for i in (0, length)]
    graph = helper.make_graph(nodes, "chain", *ends)
    path = folder / f"{length}.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    inputs = {"t0": np.ones((64, 64), np.float32)}
    return best_seconds(lambda: ns.trace(path, inputs), repeats=3)


def scaling() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (chain_seconds(length, Path(folder)) for length in (1_000, 10_000))
    row = (f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×", "12×")
    print_table(["1,000 nodes", "10,000 nodes", "ratio, in a warm worker", "target"], [row])


def origins_seconds(count: int, between: str) -> float:
    """A chain of Adds, each with one NaN in another row of its bias."""
    width, nodes, biases = 2000, [], []
    for i in range(count):
        bias = np.zeros((width, 1), np.float32)
        bias[i] = np.nan
        biases.append(numpy_helper.from_array(bias, f"b{i}"))
        nodes.append(helper.make_node("Add", [f"t{i}", f"b{i}"], [f"s{i}"]))
        nodes.append(helper.make_node(between, [f"s{i}"], [f"t{i + 1}"]))
    ends = [[helper.make_tensor_value_info(f"t{i}", 1, [width, 4])] for i in (0, count)]
    graph = helper.make_graph(nodes, "origins", *ends, biases)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    inputs = {"t0": np.ones((width, 4), np.float32)}
    assert len(ns.trace(model, inputs).origins) == count
    return best_seconds(lambda: ns.trace(model, inputs), repeats=3)


def origins() -> None:
    rows = []
    for between in ("Tanh", "Softmax"):
        for count in (20, 200):
            few, many = (origins_seconds(n, between) for n in (count, 10 * count))
            rows.append(
                (between, count, f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}×", "15×")
            )
    print_table(["between Adds", "origins", "time", "ten times as many", "ratio", "target"], rows)


if __name__ == "__main__":
    whole_process(Path(sys.argv[1]))
    scaling()
    origins()
