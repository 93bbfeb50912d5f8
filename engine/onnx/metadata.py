"""The module and source line of a node, where its exporter recorded them."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from onnx import NodeProto

from .address import module_in_name

# torch.export writes a traceback; TorchScript writes "path(line): function", innermost first.
_TRACEBACK_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_TORCHSCRIPT_FRAME = re.compile(r"^(\S[^\n]*\.py)\((\d+)\)", re.MULTILINE)
_FRAMEWORK = re.compile(r"[/\\]torch[/\\]")


def module_of(node: NodeProto, name: str) -> str | None:
    """The dotted path of the module that made a node: from its metadata, or else its name."""
    if not node.metadata_props:
        return module_in_name(name)
    metadata = _metadata(node)
    with suppress(KeyError, ValueError, SyntaxError, TypeError, RecursionError):
        # The last scope is the operation itself.
        scopes = ast.literal_eval(metadata["pkg.torch.onnx.name_scopes"])[:-1]
        return (str(scopes[-1]) or None) if scopes else None
    return metadata.get("namespace") or module_in_name(name)


def source_line_of(node: NodeProto) -> str | None:
    """The innermost frame outside PyTorch, as "path:line"."""
    trace = _metadata(node).get("pkg.torch.onnx.stack_trace") or str(node.doc_string)
    frames = _TRACEBACK_FRAME.findall(trace)[::-1] or _TORCHSCRIPT_FRAME.findall(trace)
    own = [frame for frame in frames if not _FRAMEWORK.search(frame[0])] or frames
    return ":".join(own[0]) if own else None


def _metadata(node: NodeProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in node.metadata_props}
