"""What the watch knows of PyTorch's operators: what their schemas say, and a few tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .tensors import Tensor

_UNINITIALISED = re.compile(r"(new_)?empty.*|resize(_as)?")
# These take only a shape from their first argument, or overwrite it.
_IGNORES_SELF = re.compile(
    r".*_like|new_.*|copy|fill|zero|normal|uniform|bernoulli|random|exponential|cauchy|geometric"
    r"|log_normal|lift_fresh(_copy)?|nll_loss(2d)?_backward"
)
# Elementwise, though PyTorch does not tag them so.
_ELEMENTWISE = re.compile(
    r"to(_copy)?|copy|fill|clone|contiguous|where|masked_fill|rsub|tri[lu]|native_dropout.*"
    r"|floor_divide|fused_(adam|adamw|sgd|adagrad)|amp_foreach_non_finite_check_and_unscale"
    r"|(gelu|silu|softplus|mish|elu|leaky_relu|hardtanh|threshold)(_backward)?"
)
# From finite operands of their own dtype, these give only finite results.
_TAME = re.compile(
    r"clone|cat|stack|embedding|index|index_select|gather|repeat|flip|roll|tri[lu]|neg|abs"
    r"|(slice|select|threshold)_backward|relu|silu|tanh|sigmoid|softmax|max_pool.d_with_indices"
    r"|(new_)?(zeros|ones)(_like)?|zero|randn?(_like)?|bernoulli"
)
_REDUCES_EACH = ("norm", "max", "powsum")  # the foreach operators that are not elementwise
# Their schemas do not say that they update the running statistics.
_BATCH_NORM = re.compile(r"((native|cudnn|miopen)_)?batch_norm(_impl_index|_gather_stats.*)?")
_LOSS = re.compile(r".*(loss|cross_entropy|kl_div)(?!.*backward).*")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Operator:
    """One overload of an operator. `stem` is its name without 'foreach' and underscores."""

    def __init__(self, function: Any) -> None:
        schema = getattr(function, "_schema", None)  # a higher-order operator has none
        arguments = schema.arguments if schema else []
        self.run = getattr(function, "_op", function)
        self.full_name = str(function)
        self.name: str = function.__name__.partition(".")[0]
        self.stem = stem = self.name.removeprefix("_foreach_").strip("_")
        self.arguments: list[str] = [one.name for one in arguments]
        self.written = [one.name for one in arguments if one.alias_info and one.alias_info.is_write]
        self.updates_statistics = bool(_BATCH_NORM.fullmatch(stem))
        self.unread = {one.name for one in arguments if one.is_out}
        if _IGNORES_SELF.fullmatch(stem):
            self.unread.add("self")
        self.is_foreach = self.name.startswith(("_foreach_", "_amp_foreach_")) or (
            stem.startswith("fused_") and bool(_ELEMENTWISE.fullmatch(stem))
        )
        if self.is_foreach and not stem.startswith("amp_"):
            self.written = [name for name in self.written if name != "grads"]
        tags = getattr(function, "tags", ())
        self.is_elementwise = bool(
            torch.Tag.pointwise in tags
            or _ELEMENTWISE.fullmatch(stem)
            or (self.is_foreach and stem not in _REDUCES_EACH)
        )
        self.is_uninitialised = bool(_UNINITIALISED.fullmatch(stem))
        self.is_collective = "c10d" in getattr(function, "namespace", "")
        self.is_unmeasured = self.is_uninitialised or self.is_collective
        self.is_tame = bool(_TAME.fullmatch(stem))
        self.is_loss = bool(_LOSS.fullmatch(stem))
        self.is_detach = stem == "detach"
        self.is_item = stem in ("local_scalar_dense", "item")
        # Under inference_mode, composites such as `to` arrive whole, and may or may not copy.
        self.may_alias = bool(schema) and function.has_kernel_for_dispatch_key(_COMPOSITE)
        is_view = schema and function.is_view and not self.may_alias and stem != "lift_fresh"
        self.computes_nothing = bool(
            is_view
            or stem in ("unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "record_stream")
            or (torch.Tag.inplace_view in tags and not self.is_uninitialised)
            or getattr(function, "namespace", "") in ("profiler", "prim")
        )
        self.writes = bool(self.written or self.updates_statistics or self.is_collective)
        is_single = self.written in ([], ["self"]) and not self.is_foreach
        self.is_simple = self.is_elementwise and is_single and self.arguments[:1] == ["self"]

    def is_tame_with(self, args: Sequence[Any]) -> bool:
        """Whether this call gives finite results from finite operands."""
        if self.stem == "max_pool2d_with_indices_backward":  # it adds only where windows overlap
            return bool(args[3:] and args[3] in ([], args[2]) and set(args[5]) == {1})
        return self.is_tame

    def named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = self.arguments or map(str, range(len(args)))
        return dict(zip(names, args, strict=False), **kwargs)

    def targets(self, named: Mapping[str, Any]) -> list[Tensor]:
        """The arguments that a call writes to."""
        names = self.written
        if self.updates_statistics and named.get("training", True):
            names = [*names, "running_mean", "running_var"]
        return [x for name in names for x in flat(named.get(name))]


def flat(value: object) -> Iterator[Tensor]:
    """The tensors in an argument or a result."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from flat(item)


def each_of(named: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A foreach call's arguments, as those of one call for each tensor."""
    count = max(len(value) for value in named.values() if isinstance(value, list | tuple))
    for i in range(count):
        yield {
            name: (value[i] if value else None) if isinstance(value, list | tuple) else value
            for name, value in named.items()
        }
