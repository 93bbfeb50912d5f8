"""The table of operator traits, by domain and operator. `traits.py` says what each one means.

An operator has at most one row. One without a row still runs: a trace then finds what it reads by
probing with NaN.
"""

from __future__ import annotations

import sys
from typing import Any

from .traits import Operator, Trait

T = Trait
_ALL = range(sys.maxsize)
_ROWS, _LABELS = ((1, 0, 0),), ((1, 0, 1),)  # input 1 indexes axis 0, or 1, of input 0
_SCALE = "a quantisation scale must keep its exact value"
# A row need not repeat these.
_IMPLIED = {
    T.ARITHMETIC: (T.ELEMENTWISE,),
    T.ATTENTION: (T.FUSED_SOFTMAX, T.ANY_ORDER, T.COSTLY),
    T.CAST: (T.ELEMENTWISE, T.RECODES, T.LAYOUT),
    T.CENTRING_NORM: (T.ANY_ORDER,),
    T.COMPARISON: (T.ELEMENTWISE, T.PREPARES_CHOICE, T.SATURATES),
    T.PRODUCT_SUM: (T.ANY_ORDER, T.COSTLY),
    T.RECURRENT: (T.ANY_ORDER, T.COSTLY),
    T.SCALING_NORM: (T.ANY_ORDER,),
    T.SOFTMAX: (T.ROW_WISE, T.SATURATES),
}


def _row(names: str, *traits: Trait, **facts: Any) -> dict[str, Operator]:
    implied = (other for trait in traits for other in _IMPLIED.get(trait, ()))
    return dict.fromkeys(names.split(), Operator(frozenset([*traits, *implied]), **facts))


def _table(*rows: dict[str, Operator]) -> dict[str, Operator]:
    table: dict[str, Operator] = {}
    for row in rows:
        assert table.keys().isdisjoint(row), f"{table.keys() & row.keys()} has two rows"
        table |= row
    return table


_STANDARD = _table(
    # Element by element
    _row("Abs", T.ELEMENTWISE, T.WRAPS),
    _row("BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor", T.ELEMENTWISE, T.MODULAR),
    _row("And Asinh Ceil Dropout Floor Not Or Round Shrink Softsign Xor", T.ELEMENTWISE),
    _row("Acos Acosh Asin Atanh Tan", T.ELEMENTWISE, T.HAS_DOMAIN),
    _row("Add Sub", T.ARITHMETIC, T.SUM, T.GROWS, T.KEEPS_SQUARE),
    _row("Atan Celu Elu Erf HardSigmoid Relu Selu Sigmoid Sign", T.ELEMENTWISE, T.SATURATES),
    _row("Softplus Tanh ThresholdedRelu", T.ELEMENTWISE, T.SATURATES),
    _row("Cast", T.CAST, T.GROWS, type_attribute="to"),
    _row("CastLike", T.CAST, T.GROWS),
    _row("Clip", T.ELEMENTWISE, T.SATURATES, T.CAPS_INF, T.KEEPS_SQUARE, T.AS_STORED),
    _row("Cos Sin", T.ELEMENTWISE, T.HAS_DOMAIN, T.ABSOLUTE_ERROR),
    _row("Cosh Sinh", T.ELEMENTWISE, T.EXPONENTIAL, T.GROWS),
    _row("Div", T.ARITHMETIC, T.FAILS_AT_ZERO, T.GROWS),
    _row("Equal Greater GreaterOrEqual Less LessOrEqual", T.COMPARISON),
    _row("Exp", T.ELEMENTWISE, T.EXPONENTIAL, T.SATURATES, T.GROWS),
    _row("Gelu HardSwish Mish Swish", T.ELEMENTWISE, T.SATURATES, T.MULTIPLIES),
    _row("IsInf IsNaN", T.ELEMENTWISE, T.EXPECTS_BAD, T.PREPARES_CHOICE),
    _row("LeakyRelu PRelu", T.ELEMENTWISE, T.MULTIPLIES),
    _row("Log", T.ELEMENTWISE, T.HAS_DOMAIN, T.FAILS_AT_ZERO, T.NEEDS_POSITIVE),
    _row("Max", T.ELEMENTWISE, T.SATURATES, T.KEEPS_SQUARE, losing_sign=-1),
    _row("Mean", T.ELEMENTWISE, T.SUM, T.ANY_ORDER),
    _row("Min", T.ELEMENTWISE, T.SATURATES, losing_sign=1),
    _row("Mod", T.ELEMENTWISE, T.MODULAR, T.HAS_DOMAIN, T.FAILS_AT_ZERO),
    _row("Mul", T.ARITHMETIC, T.MULTIPLIES, T.FAILS_AT_ZERO, T.GROWS),
    _row("Neg", T.ARITHMETIC, T.WRAPS),
    _row("Pow", T.ELEMENTWISE, T.HAS_DOMAIN, T.FAILS_AT_ZERO, T.GROWS),
    _row("Reciprocal", T.ELEMENTWISE, T.FAILS_AT_ZERO, T.GROWS),
    _row("Sqrt", T.ELEMENTWISE, T.HAS_DOMAIN, T.NEEDS_POSITIVE),
    _row("Sum", T.ELEMENTWISE, T.SUM, T.GROWS, T.KEEPS_SQUARE, T.ANY_ORDER),
    _row("Where", T.ELEMENTWISE, T.LAYOUT),
    # Reductions, softmaxes and normalisations
    _row("ArgMax", T.REDUCTION, T.SATURATES, T.IGNORES_LOW, ruled_out=-1),
    _row("ArgMin", T.REDUCTION, T.SATURATES, ruled_out=1),
    _row("GlobalAveragePool", T.REDUCTION, T.SUM, T.ANY_ORDER),
    _row("GlobalLpPool", T.REDUCTION),
    _row("GlobalMaxPool", T.REDUCTION, T.SATURATES, T.CAPS_INF, losing_sign=-1),
    _row("GroupNormalization InstanceNormalization LayerNormalization", T.CENTRING_NORM),
    _row(
        "MeanVarianceNormalization",
        T.CENTRING_NORM,
        keep_reason="ONNX defines it with a float32 epsilon",
    ),
    _row("Hardmax", T.SOFTMAX, T.IGNORES_LOW, losing_sign=-1, ruled_out=-1),
    _row("LogSoftmax", T.SOFTMAX, T.ABSOLUTE_ERROR, T.COSTLY, losing_sign=-1),
    _row("LpNormalization", T.ROW_WISE, T.SCALING_NORM),
    _row("Multinomial", T.ROW_WISE, T.RANDOM, T.SAMPLER, ruled_out=-1),
    _row("RMSNormalization SimplifiedLayerNormalization", T.SCALING_NORM),
    _row("ReduceL1 ReduceL2", T.REDUCTION, T.GROWS),
    _row("ReduceLogSum", T.REDUCTION, T.SUM, T.HAS_DOMAIN, T.FAILS_AT_ZERO, T.ANY_ORDER),
    _row("ReduceLogSumExp", T.REDUCTION, T.SATURATES, T.IGNORES_LOW, T.ANY_ORDER, losing_sign=-1),
    _row("ReduceMax", T.REDUCTION, T.PREPARES_CHOICE, T.SATURATES, T.IGNORES_LOW, losing_sign=-1),
    _row("ReduceMean", T.REDUCTION, T.SUM, T.KEEPS_SQUARE, T.ANY_ORDER),
    _row("ReduceMin", T.REDUCTION, T.SATURATES, losing_sign=1),
    _row("ReduceProd", T.REDUCTION, T.MULTIPLIES, T.GROWS),
    _row("ReduceSum", T.REDUCTION, T.SUM, T.GROWS, T.KEEPS_SQUARE, T.ANY_ORDER),
    _row("ReduceSumSquare", T.REDUCTION, T.GROWS, T.ANY_ORDER),
    _row("Softmax", T.SOFTMAX, T.IGNORES_LOW, T.ABSOLUTE_ERROR, T.COSTLY, losing_sign=-1),
    _row("SoftmaxCrossEntropyLoss", T.FUSED_SOFTMAX, T.CARRIES_NAN, T.SATURATES, indices=_LABELS),
    _row("TopK", T.ROW_WISE, T.SATURATES, sizes=(1,)),
    # Moving values, and shapes
    _row("CenterCropPad", moves=(0,), sizes=(1,)),
    _row("Col2Im", T.SUM, moves=(0,)),
    _row("Compress", T.LOOKUP, moves=(0,)),
    _row("Concat", T.LAYOUT, moves=_ALL),
    _row("ConcatFromSequence DepthToSpace MaxUnpool Optional OptionalGetElement", moves=(0,)),
    _row("ReverseSequence SequenceAt SequenceErase SpaceToDepth SplitToSequence", moves=(0,)),
    _row("Trilu", moves=(0,)),
    _row("ConstantOfShape", T.SHAPED_BY_VALUES, sizes=(0,), type_attribute="value"),
    _row("Expand Reshape Split Tile", T.LAYOUT, moves=(0,), sizes=(1,)),
    _row("EyeLike", T.SHAPE_ONLY, type_attribute="dtype"),
    _row("Flatten Squeeze Transpose Unsqueeze", T.LAYOUT, moves=(0,)),
    _row("Gather GatherElements", T.LOOKUP, T.LAYOUT, moves=(0,), indices=_ROWS),
    _row("GatherND", T.LOOKUP, T.LAYOUT, moves=(0,)),
    _row("Identity", T.RECODES, T.LAYOUT, moves=(0,)),
    _row("NonMaxSuppression", T.SHAPED_BY_VALUES, takes_inf=(1, 4)),
    _row("NonZero", T.SHAPED_BY_VALUES, takes_inf=(0,)),
    _row("OneHot", moves=(2,), sizes=(0, 1)),
    _row("OptionalHasElement SequenceLength", T.SHAPE_ONLY),
    _row("Pad", T.LAYOUT, moves=(0, 2), sizes=(1,)),
    _row("RandomNormalLike RandomUniformLike", T.SHAPE_ONLY, T.RANDOM, type_attribute="dtype"),
    _row(
        "Range",
        T.SHAPED_BY_VALUES,
        sizes=(0, 1, 2),
        keep_reason="it counts, and a short mantissa skips whole numbers",
    ),
    _row("Scatter ScatterND", T.SUM, moves=(0, 2)),
    _row("ScatterElements", T.SUM, moves=(0, 2), indices=_ROWS),
    _row("SequenceConstruct", moves=_ALL),
    _row("SequenceInsert TensorScatter", moves=(0, 1)),
    _row("Shape Size", T.SHAPE_ONLY, T.GIVES_SHAPE),
    _row("Slice", T.LOOKUP, T.LAYOUT, moves=(0,), sizes=(1, 2, 4)),
    _row("Unique", T.SHAPED_BY_VALUES),
    # Products, windows and the rest
    _row("Attention", T.ATTENTION),
    _row("AveragePool", T.SUM, T.CARRIES_NAN, T.ANY_ORDER),
    _row("BatchNormalization", T.PER_CHANNEL, T.ANY_ORDER),
    _row("BitCast", T.AS_STORED, keep_reason="it reads the bits of its input"),
    _row("BlackmanWindow HammingWindow HannWindow", type_attribute="output_datatype"),
    _row("MelWeightMatrix", type_attribute="output_datatype"),
    _row("CausalConvWithState GroupedMatMul LinearAttention", T.ANY_ORDER, T.COSTLY),
    _row("ConvInteger MatMulInteger", T.WRAPS, T.ANY_ORDER, T.COSTLY),
    _row("Conv ConvTranspose Einsum", T.PRODUCT_SUM, T.CARRIES_NAN, T.GROWS),
    _row("CumProd", T.MULTIPLIES, T.CARRIES_NAN, T.GROWS),
    _row("CumSum", T.SUM, T.CARRIES_NAN, T.GROWS, T.ANY_ORDER),
    _row("DFT", T.SUM, T.ANY_ORDER),
    _row("DeformConv", T.CARRIES_NAN, T.ANY_ORDER, T.COSTLY, coordinates=(2,)),
    _row("Det LogCumSumExp", T.ANY_ORDER),
    _row("GRU LSTM RNN", T.RECURRENT, takes_inf=(0,)),
    _row("Gemm MatMul", T.PRODUCT_SUM, T.GROWS),
    _row("GridSample", T.CARRIES_NAN, T.INTERPOLATES, coordinates=(1,)),
    _row("LpPool RotaryEmbedding", T.CARRIES_NAN),
    _row("MaxPool", T.SATURATES, T.CAPS_INF, losing_sign=-1),
    _row("NegativeLogLikelihoodLoss", T.CARRIES_NAN, indices=_LABELS),
    _row("Resize", T.CARRIES_NAN, T.INTERPOLATES, sizes=(1, 2, 3), coordinates=(1, 2, 3)),
    _row("STFT", T.SUM, T.CARRIES_NAN, T.ANY_ORDER, coordinates=(1, 3)),
    _row("Upsample", T.CARRIES_NAN, sizes=(1,), coordinates=(1,)),
    _row("If Loop Scan SequenceMap", T.CONTROL_FLOW),
    # Random draws and quantisation
    _row("Bernoulli", T.RANDOM, T.SAMPLER, T.AS_STORED, type_attribute="dtype"),
    _row(
        "DequantizeLinear", T.PER_CHANNEL, T.RECODES, T.MULTIPLIES, T.AS_STORED, keep_reason=_SCALE
    ),
    _row("DequantizePacked", keep_reason=_SCALE),
    _row("DynamicQuantizeLinear", T.QUANTISES, keep_reason=_SCALE),
    _row("QLinearConv", T.QUANTISES, T.ANY_ORDER, T.COSTLY, T.PREPACKS, scale=6),
    _row("QLinearMatMul", T.QUANTISES, T.ANY_ORDER, T.COSTLY, scale=6),
    _row(
        "QuantizeLinear",
        T.PER_CHANNEL,
        T.RECODES,
        T.QUANTISES,
        T.AS_STORED,
        scale=1,
        keep_reason=_SCALE,
    ),
    _row("RandomNormal RandomUniform", T.RANDOM, type_attribute="dtype"),
)
_CLASSICAL = _table(
    _row("ArrayFeatureExtractor", T.LOOKUP, moves=(0,)),
    _row("Binarizer LinearRegressor SVMRegressor Scaler", T.DENSE_MODEL),
    _row("Imputer", T.ELEMENTWISE, T.EXPECTS_BAD),
    _row("LinearClassifier SVMClassifier", T.CLASSIFIER, T.DENSE_MODEL),
    # Its threads decide the order of its sums, and so which of two tied classes wins.
    _row("TreeEnsembleClassifier", T.CLASSIFIER, T.COSTLY),
)
_MICROSOFT = _table(
    _row("BiasGelu", T.ELEMENTWISE, T.MULTIPLIES),
    _row("DynamicQuantizeMatMul", T.QUANTISES, T.ANY_ORDER, T.COSTLY, T.PREPACKS),
    _row(
        "EmbedLayerNormalization",
        T.LOOKUP,
        T.CENTRING_NORM,
        T.SUMMING_NORM,
        T.CARRIES_NAN,
        indices=((0, 2, 0), (1, 4, 0), (8, 3, 0)),
    ),
    _row("FastGelu QuickGelu", T.ELEMENTWISE, T.SATURATES, T.MULTIPLIES),
    _row("FusedConv FusedGemm", T.PRODUCT_SUM),
    _row("FusedMatMul", T.PRODUCT_SUM, T.GROWS),
    _row("GatherBlockQuantized", indices=_ROWS),
    _row("GroupQueryAttention MultiHeadAttention", T.ATTENTION),
    _row("MatMulIntegerToFloat QAttention", T.ANY_ORDER, T.COSTLY),
    _row("MatMulNBits", T.PRODUCT_SUM, T.PREPACKS),
    _row("QMoE", T.COSTLY, T.PREPACKS),
    _row("QGemm", T.COSTLY, scale=7),
    _row("QLinearAdd QLinearMul", scale=6),
    _row("QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu", scale=3),
    _row("QLinearReduceMean QLinearSigmoid QLinearSoftmax", scale=3),
    _row("QLinearConcat", scale=0),
    _row("QLinearWhere", scale=7),
    _row("SkipLayerNormalization", T.CENTRING_NORM, T.SUMMING_NORM),
    _row("SkipSimplifiedLayerNormalization", T.SCALING_NORM, T.SUMMING_NORM),
)
# In onnxruntime's own domains, an operator with a standard name is a variant of that one.
OPERATORS = {
    "": _STANDARD,
    "ai.onnx": _STANDARD,
    "ai.onnx.ml": _CLASSICAL,
    "com.microsoft": _STANDARD | _MICROSOFT,
    "com.microsoft.nchwc": _STANDARD,
    "com.ms.internal.nhwc": _STANDARD | _MICROSOFT,
}
_PLAIN = Operator()
# What onnxruntime adds is mostly fused products. A row of its own replaces this.
_VENDORS = Operator(frozenset([T.COSTLY]))


def operator_of(domain: str, op_type: str) -> Operator:
    """An operator's row, or what is assumed of one that has none."""
    unlisted = _VENDORS if domain == "com.microsoft" else _PLAIN
    return OPERATORS.get(domain, {}).get(op_type, unlisted)
