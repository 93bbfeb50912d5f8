"""What the trace knows about operators. One that is listed nowhere is probed with NaN."""

from __future__ import annotations


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMPARISONS = _names("Equal Greater GreaterOrEqual Less LessOrEqual")
FINITENESS_TESTS = _names("IsInf IsNaN")
# They are there to be given a bad value.
REPAIRS = FINITENESS_TESTS | _names("Imputer")
# They read a bad value only to help another node drop it.
PREPARATIONS = COMPARISONS | FINITENESS_TESTS | _names("ReduceMax")
CASTS = _names("Cast CastLike")

# Each output element reads the elements that broadcast to it.
ELEMENTWISE = (
    COMPARISONS
    | FINITENESS_TESTS
    | CASTS
    | _names(
        """Abs Acos Acosh Add And Asin Asinh Atan Atanh BiasGelu BitShift BitwiseAnd BitwiseNot
        BitwiseOr BitwiseXor Ceil Celu Clip Cos Cosh Div Dropout Elu Erf Exp FastGelu Floor Gelu
        HardSigmoid HardSwish Imputer LeakyRelu Log Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow
        QuickGelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub
        Sum Swish Tan Tanh ThresholdedRelu Where Xor"""
    )
)
# The same, but their parameters lie along one axis.
PER_CHANNEL = _names("BatchNormalization DequantizeLinear QuantizeLinear")

# They read only shapes and types.
BLIND = _names(
    "EyeLike OptionalHasElement RandomNormalLike RandomUniformLike SequenceLength Shape Size"
)

# They move values without changing them. Given: the inputs that hold the values (None for all).
MOVERS: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(
        _names(
            """ArrayFeatureExtractor CenterCropPad Col2Im Compress ConcatFromSequence DepthToSpace
            Expand Flatten Gather GatherElements GatherND Identity MaxUnpool Optional
            OptionalGetElement Reshape ReverseSequence SequenceAt SequenceErase Slice SpaceToDepth
            Split SplitToSequence Squeeze Tile Transpose Trilu Unsqueeze"""
        ),
        (0,),
    ),
    **dict.fromkeys(_names("Pad Scatter ScatterElements ScatterND"), (0, 2)),
    **dict.fromkeys(_names("SequenceInsert TensorScatter"), (0, 1)),
    **dict.fromkeys(_names("Concat SequenceConstruct"), None),
    "OneHot": (2,),
}
# They read the part of a table that the inputs ask for.
LOOKUPS = _names(
    "ArrayFeatureExtractor Compress EmbedLayerNormalization Gather GatherElements GatherND Slice"
)
# The shape of their output depends on the values of their input.
SHAPED_BY_VALUES = _names("ConstantOfShape NonMaxSuppression NonZero Range Unique")

REDUCTIONS = _names(
    """ArgMax ArgMin GlobalAveragePool GlobalLpPool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"""
)
SOFTMAXES = _names("Hardmax LogSoftmax Softmax")
# Each output element reads one row of the first input.
ROW_WISE = SOFTMAXES | _names("LpNormalization Multinomial TopK")
ATTENTIONS = _names("Attention GroupQueryAttention MultiHeadAttention")
# They have a Softmax inside them.
FUSED_SOFTMAXES = ATTENTIONS | _names("SoftmaxCrossEntropyLoss")

# A NaN always gets through these, so a probe that finds none shows that it was not read.
NAN_CARRIERS = _names(
    """AveragePool Conv ConvTranspose CumSum DeformConv Einsum EmbedLayerNormalization GridSample
    LpPool NegativeLogLikelihoodLoss Resize RotaryEmbedding SoftmaxCrossEntropyLoss STFT
    Upsample"""
)
# But not through the inputs that say where to read, which are given here.
COORDINATES = {
    "DeformConv": (2,),
    "GridSample": (1,),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "Upsample": (1,),
}
RECURRENT = _names("GRU LSTM RNN")
# They give a label for each row, and the scores that chose it.
CLASSIFIERS = _names("LinearClassifier SVMClassifier TreeEnsembleClassifier")
# Unlike a tree, they read all that they have learnt for every row.
DENSE_MODELS = _names(
    "Binarizer LinearClassifier LinearRegressor SVMClassifier SVMRegressor Scaler"
)
# They choose a place in each row. Given: the sign of the infinity that rules a place out.
CHOOSERS = {"ArgMax": -1, "ArgMin": 1, "Hardmax": -1, "Multinomial": -1}

# Given a true infinity, their finite answer is the right one.
SATURATING = (
    COMPARISONS
    | SOFTMAXES
    | _names(
        """ArgMax ArgMin Atan Celu Clip Elu Erf Exp FastGelu Gelu GlobalMaxPool HardSigmoid
        HardSwish Max MaxPool Min Mish QuickGelu ReduceLogSumExp ReduceMax ReduceMin Relu Selu
        Sigmoid Sign Softplus SoftmaxCrossEntropyLoss Swish Tanh ThresholdedRelu TopK"""
    )
)
# onnxruntime starts these from the largest finite number, so an Inf can come out as that.
CAPPING = _names("Clip GlobalMaxPool MaxPool")
# The sign of the infinity that loses to any other operand, and so has no part in the result.
LOSING_SIGN = {
    **dict.fromkeys(SOFTMAXES | _names("GlobalMaxPool Max MaxPool ReduceLogSumExp ReduceMax"), -1),
    **dict.fromkeys(_names("Min ReduceMin"), 1),
}

# Where the scale that a quantiser divides by stands among its inputs.
QUANTISER_SCALE = {
    "QLinearConcat": 0,
    "QuantizeLinear": 1,
    **dict.fromkeys(
        _names(
            """QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearReduceMean
            QLinearSigmoid QLinearSoftmax"""
        ),
        3,
    ),
    **dict.fromkeys(_names("QLinearAdd QLinearConv QLinearMatMul QLinearMul"), 6),
    **dict.fromkeys(_names("QGemm QLinearWhere"), 7),
}

PRODUCT_SUMS = _names(
    "Conv ConvTranspose Einsum FusedConv FusedGemm FusedMatMul Gemm MatMul MatMulNBits"
)
SUMS = _names(
    """Add AveragePool CumSum GlobalAveragePool Mean ReduceLogSum ReduceMean ReduceSum Scatter
    ScatterElements ScatterND Sub Sum DFT STFT"""
)
CENTRING_NORMS = _names(
    """EmbedLayerNormalization GroupNormalization InstanceNormalization LayerNormalization
    MeanVarianceNormalization SkipLayerNormalization"""
)
SCALING_NORMS = _names(
    """LpNormalization RMSNormalization SimplifiedLayerNormalization
    SkipSimplifiedLayerNormalization"""
)
# They add up several inputs before they normalise.
SUMMING_NORMS = _names(
    "EmbedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization"
)
EXPONENTIALS = _names("Cosh Exp Sinh")
SELF_GATED = _names("BiasGelu FastGelu Gelu HardSwish Mish QuickGelu Swish")
PARTIAL_FUNCTIONS = _names("Acos Acosh Asin Atanh Cos Log Mod Pow ReduceLogSum Sin Sqrt Tan")
