"""Our own operators, written from the ONNX specification.

An operator is a function. Its positional parameters are the node's inputs and its keyword-only
ones are the attributes, with the specification's names and defaults. It may also ask for `opset`,
and for `outputs`, the number of outputs wanted. It never changes an input, and raises
NotImplementedError for what it does not cover and ValueError for what is not valid.
"""
