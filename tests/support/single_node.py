"""One node with its inputs, to run on our reference and on onnxruntime."""

import numpy as np
from onnx import helper

from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.models.providers import runtime
from nanscope.engine.onnx.graph import Node

MICROSOFT = "com.microsoft"


class SingleNode:
    """`outputs` is a count, or a list of names with "" for those left out."""

    def __init__(self, op_type, *inputs, opset=18, domain="", outputs=1, **attributes):
        self.inputs = [np.asarray(x) if isinstance(x, np.generic) else x for x in inputs]
        self.opsets = {"": opset, domain: 1} if domain else {"": opset}
        names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        if isinstance(outputs, int):
            outputs = [f"y{i}" for i in range(outputs)]
        self.attributes = {key: value for key, value in attributes.items() if value is not None}
        self.proto = helper.make_node(op_type, names, outputs, domain=domain, **self.attributes)

    def on_reference(self):
        """The outputs that have names. The inputs are read-only, as weights are."""
        for x in self.inputs:
            if isinstance(x, np.ndarray):
                x.flags.writeable = False
        values = ReferenceBackend().run(Node.of(self.proto, self.opsets), self.inputs)
        return [value for name, value in zip(self.proto.output, values, strict=True) if name]

    def on_onnxruntime(self):
        feeds = {name: x for name, x in zip(self.proto.input, self.inputs, strict=True) if name}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.proto.output if name]
        model = helper.make_model(
            helper.make_graph([self.proto], "one", inputs, outputs),
            ir_version=10,
            opset_imports=[helper.make_opsetid(*opset) for opset in self.opsets.items()],
        )
        options = runtime().SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = runtime().InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return session.run(None, feeds)

    def __repr__(self):
        inputs = [
            x if x is None else x.tolist() if x.size < 9 and x.ndim < 2 else f"{x.dtype}{x.shape}"
            for x in self.inputs
        ]
        return f"{self.proto.op_type}-{self.opsets['']} {inputs} {self.attributes}"


def reference(op_type, *inputs, **options):
    """Our reference's output, or the list of them if there are several."""
    values = SingleNode(op_type, *inputs, **options).on_reference()
    return values[0] if len(values) == 1 else values
