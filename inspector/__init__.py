"""nanscope: the inspector for numerical faults in neural networks.

Each name is imported on first use, so that `import nanscope` loads neither onnx nor Panel.
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from nanscope.engine.errors import (
        FileChangedError,
        FileError,
        ModelError,
        NanscopeError,
        NonFiniteError,
        ProviderError,
        ShapeError,
    )
    from nanscope.engine.models.session import Session
    from nanscope.engine.models.shapes import (
        BertInput,
        Dynamic1D,
        Dynamic2D,
        ImageNet224,
        Scalar,
        Shape,
        Tensor,
    )
    from nanscope.engine.models.typed import TypedSession
    from nanscope.engine.tensors.detection import (
        assert_finite,
        count_nan_inf,
        has_inf,
        has_nan,
        has_nan_inf,
        nan_inf_mask,
        scan,
    )
    from nanscope.engine.tensors.replacing import replace_nan_inf
    from nanscope.engine.tensors.results import ScanConfig

    from . import init
    from .api import diff, fix, guard, run, scan_files, trace, watch
    from .notebook import inspect

__all__ = [
    "BertInput",
    "Dynamic1D",
    "Dynamic2D",
    "FileChangedError",
    "FileError",
    "ImageNet224",
    "ModelError",
    "NanscopeError",
    "NonFiniteError",
    "ProviderError",
    "Scalar",
    "ScanConfig",
    "Session",
    "Shape",
    "ShapeError",
    "Tensor",
    "TypedSession",
    "assert_finite",
    "count_nan_inf",
    "diff",
    "fix",
    "guard",
    "has_inf",
    "has_nan",
    "has_nan_inf",
    "init",
    "inspect",
    "nan_inf_mask",
    "replace_nan_inf",
    "run",
    "scan",
    "scan_files",
    "trace",
    "watch",
]

_HOMES = {
    "api": "diff fix guard run scan_files trace watch",
    "engine.errors": "FileChangedError FileError ModelError NanscopeError NonFiniteError "
    "ProviderError ShapeError",
    "engine.models.session": "Session",
    "engine.models.shapes": "BertInput Dynamic1D Dynamic2D ImageNet224 Scalar Shape Tensor",
    "engine.models.typed": "TypedSession",
    "engine.tensors.detection": (
        "assert_finite count_nan_inf has_inf has_nan has_nan_inf nan_inf_mask scan"
    ),
    "engine.tensors.replacing": "replace_nan_inf",
    "engine.tensors.results": "ScanConfig",
    "notebook": "inspect",
}

if not _typing.TYPE_CHECKING:  # hidden from type checkers, which would accept any name

    def __getattr__(name: str) -> object:
        if name == "init":
            return _importlib.import_module("nanscope.init")
        if name == "__version__":
            return _importlib.import_module("nanscope.engine.version").VERSION
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(_importlib.import_module(f".{home}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module 'nanscope' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
