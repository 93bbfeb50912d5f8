"""The names of a program's modules, parameters and buffers. It keeps none of them alive."""

from __future__ import annotations

import weakref
from types import FrameType
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .tensors import Tensor, floats

_OWNER_FRAMES = 8


class Names:
    """A given model's names come first, and then those of the outermost module."""

    def __init__(self, model: Any) -> None:
        self._modules: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()
        self._given: weakref.WeakSet[Any] = weakref.WeakSet()
        self.parameters: Any = WeakIdKeyDictionary()  # the name of each
        self.buffers: Any = WeakIdKeyDictionary()
        self._storages: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        if model is not None:
            self._learn(model, None)
            self._given.update(model.modules())

    def of_module(self, module: Any, frame: FrameType | None, outer: str | None) -> str | None:
        if module not in self._modules:
            root = _owner(module, frame)
            self._learn(root, outer or type(root).__name__)
        return self._modules[module]

    def _learn(self, root: Any, root_name: str | None) -> None:
        for name, module in root.named_modules():
            if module not in self._given and (name or module not in self._modules):
                self._modules[module] = name or root_name
                prefix = f"{name}." if name else ""
                for own, parameter in module.named_parameters(recurse=False):
                    self.add_parameter(parameter, prefix + own)

    def add_parameter(self, parameter: Tensor, name: str) -> None:
        self.parameters[parameter] = name
        self._add_storage(parameter, name)

    def add_leaves(self, leaves: list[Tensor]) -> None:
        """Tensors that get gradients are parameters, though no module may name them."""
        for leaf in leaves:
            if not (torch._C._has_storage(leaf) and self.is_weight(leaf)):
                self.add_parameter(leaf, self.parameters.get(leaf, ""))

    def buffers_of(self, root: Any) -> list[tuple[str, Tensor]]:
        """Listed afresh, since a module may assign a new tensor to a buffer."""
        found = []
        for module in modules_of(root):
            for own, buffer in module._buffers.items():
                if buffer is not None and (x := floats(buffer)) is not None:
                    if (name := self._storages.get(x.untyped_storage())) is None:
                        prefix = "" if module is root else self._modules.get(module)
                        self.buffers[buffer] = name = f"{prefix}.{own}" if prefix else own
                        self._add_storage(buffer, name)
                    found.append((name, buffer))
        return found

    def _add_storage(self, tensor: Tensor, name: str) -> None:
        if (x := floats(tensor)) is not None:
            self._storages[x.untyped_storage()] = name

    def is_weight(self, x: Tensor) -> bool:
        """Whether it shares a parameter's or a buffer's memory, as `.data` does."""
        return x.untyped_storage() in self._storages

    def of_weight(self, x: Tensor) -> str:
        """The name of the parameter or buffer whose memory it shares; or else empty."""
        stored = self.stored_at(x.untyped_storage()._cdata)
        return stored[0] if stored else ""

    def stored_at(self, storage: int) -> tuple[str, bool] | None:
        """The name of the tensor in this storage, and whether it is a parameter."""
        for is_parameter, named in ((True, self.parameters), (False, self.buffers)):
            for tensor, name in named.items():
                if (x := floats(tensor)) is not None and x.untyped_storage()._cdata == storage:
                    return name, is_parameter
        return None


def is_loss_module(module: Any) -> bool:
    """PyTorch's own, or one that is named like them."""
    name = type(module).__name__
    is_named_so = name.endswith(("Loss", "Criterion")) and next(module.parameters(), None) is None
    return is_named_so or isinstance(module, torch.nn.modules.loss._Loss)


def modules_of(root: Any) -> list[Any]:
    """`root.modules()`, without the cost of spelling every name."""
    found, seen = [root], {id(root)}
    for module in found:
        for child in module._modules.values():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


def _owner(module: Any, frame: FrameType | None) -> Any:
    """The module whose method calls this one, such as Lightning's `training_step`; or itself."""
    for _ in range(_OWNER_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_varnames[:1] == ("self",):
            caller = frame.f_locals.get("self")
            is_other = isinstance(caller, torch.nn.Module) and caller is not module
            if is_other and any(one is module for one in caller.modules()):  # type: ignore[union-attr]
                return caller
        frame = frame.f_back
    return module
