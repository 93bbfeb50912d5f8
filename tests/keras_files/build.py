"""Write the Keras files of this folder, and what Keras itself reads back from each.

Needs keras and jax, which the tests do not: KERAS_BACKEND=jax python tests/keras_files/build.py
"""

import json
import os
from pathlib import Path

import keras
import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

HERE = Path(__file__).parent


def blank():
    layers = [keras.layers.Dense(3, dtype=dtype) for dtype in ("float32", "float16", "bfloat16")]
    quantised = [keras.layers.Dense(4), keras.layers.Dense(5)]
    model = keras.Sequential([keras.Input((2,)), *layers, *quantised], name="tiny")
    quantised[0].quantize("int8")
    quantised[1].quantize("float8")
    return model


def plant(variable, place, value):
    values = np.array(variable)
    values[place] = value
    variable.assign(values)


def bad_values(model):
    """For each weight that has any: its dtype, shape, and the place and kind of each bad value."""
    found = []
    for variable in model.weights:
        values = np.array(variable).astype(np.float64)
        if places := np.argwhere(~np.isfinite(values)).tolist():
            bad = [[place, str(values[tuple(place)])] for place in places]
            found.append([variable.dtype, list(values.shape), bad])
    return sorted(found)


def main():
    keras.utils.set_random_seed(0)
    model = blank()
    plant(model.layers[0].kernel, (1, 2), np.nan)
    plant(model.layers[1].bias, 1, np.inf)
    plant(model.layers[2].kernel, (2, 0), -np.inf)
    plant(model.layers[3].kernel_scale, 3, np.nan)
    plant(model.layers[4].bias, 4, np.nan)
    (HERE / "sharded").mkdir(exist_ok=True)
    model.save(HERE / "model.keras")
    model.save(HERE / "legacy.h5")
    model.save_weights(HERE / "model.weights.h5")
    model.save_weights(HERE / "sharded/model.weights.json", max_shard_size=8e-6)
    expected = {"model.keras": bad_values(keras.saving.load_model(HERE / "model.keras"))}
    for name in ("model.weights.h5", "sharded/model.weights.json"):
        (loaded := blank()).load_weights(HERE / name)
        expected[name] = bad_values(loaded)
    rows = ",\n".join(f" {json.dumps(name)}: {json.dumps(bad)}" for name, bad in expected.items())
    (HERE / "expected.json").write_text(f"{{\n{rows}\n}}\n")


if __name__ == "__main__":
    main()
