"""Which operators are ours, and how each treats narrow floats. All others are onnx.reference's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .operators import (
    attention,
    classical,
    convolution,
    decoder_attention,
    draws,
    elementwise,
    erf,
    indexing,
    layout,
    normalisation,
    pooling,
    products,
    quantisation,
    quantised_products,
    recurrent,
    reductions,
    resize,
    sampling,
    signal,
    text,
    trees,
)

_ONNX: dict[str, Callable[..., Any]] = {
    "AveragePool": pooling.average_pool,
    "BatchNormalization": normalisation.batch_normalization,
    "Clip": elementwise.clip,
    "Conv": convolution.conv,
    "ConvInteger": quantised_products.conv_integer,
    "ConvTranspose": convolution.conv_transpose,
    "CumSum": reductions.cumulative_sum,
    "DeformConv": sampling.deform_conv,
    "DequantizeLinear": quantisation.dequantize_linear,
    "Dropout": draws.dropout,
    "DynamicQuantizeLinear": quantisation.dynamic_quantize_linear,
    "Erf": erf.erf,
    "Expand": layout.expand,
    "Flatten": layout.flatten,
    "GRU": recurrent.gru,
    "GatherElements": indexing.gather_elements,
    "GatherND": indexing.gather_nd,
    "GeGLU": elementwise.geglu,
    "Gelu": elementwise.gelu,
    "Gemm": products.gemm,
    "GlobalAveragePool": reductions.global_average_pool,
    "GlobalLpPool": reductions.global_lp_pool,
    "GlobalMaxPool": reductions.global_max_pool,
    "GridSample": sampling.grid_sample,
    "GroupNormalization": normalisation.group_normalization,
    "GroupedMatMul": products.grouped_matmul,
    "HardSwish": elementwise.hard_swish,
    "Hardmax": partial(reductions.over_rows, reductions.hardmax),
    "Identity": layout.identity,
    "InstanceNormalization": normalisation.instance_normalization,
    "LRN": normalisation.lrn,
    "LSTM": recurrent.lstm,
    "LayerNormalization": normalisation.layer_normalization,
    "LeakyRelu": elementwise.leaky_relu,
    "LogSoftmax": partial(reductions.over_rows, reductions.log_softmax),
    "LpNormalization": reductions.lp_normalization,
    "LpPool": pooling.lp_pool,
    "MatMul": products.matmul,
    "MatMulInteger": quantised_products.matmul_integer,
    "MaxPool": pooling.max_pool,
    "MaxRoiPool": pooling.max_roi_pool,
    "MeanVarianceNormalization": normalisation.mean_variance_normalization,
    "Mish": elementwise.mish,
    "Multinomial": draws.multinomial,
    "OneHot": indexing.one_hot,
    "Optional": layout.optional,
    "Pow": elementwise.power,
    "QLinearConv": quantised_products.qlinear_conv,
    "QLinearMatMul": quantised_products.qlinear_matmul,
    "QuantizeLinear": quantisation.quantize_linear,
    "RMSNormalization": normalisation.rms_normalization,
    "RNN": recurrent.rnn,
    "ReduceL1": partial(reductions.reduce, reductions.l1),
    "ReduceL2": partial(reductions.reduce, reductions.norm),
    "ReduceLogSum": partial(reductions.reduce, reductions.log_sum),
    "ReduceLogSumExp": partial(reductions.reduce, reductions.log_sum_exp),
    "ReduceMean": partial(reductions.reduce, reductions.mean),
    "ReduceSum": partial(reductions.reduce, reductions.total),
    "ReduceSumSquare": partial(reductions.reduce, reductions.sum_square),
    "Resize": resize.resize,
    "RoiAlign": sampling.roi_align,
    "STFT": signal.stft,
    "Scatter": indexing.scatter_elements,
    "ScatterElements": indexing.scatter_elements,
    "ScatterND": indexing.scatter_nd,
    "SequenceInsert": layout.sequence_insert,
    "Shape": layout.shape,
    "Sigmoid": elementwise.sigmoid,
    "SimplifiedLayerNormalization": normalisation.rms_normalization,
    "Slice": layout.slice_,
    "Softmax": partial(reductions.over_rows, reductions.softmax),
    "SoftmaxCrossEntropyLoss": reductions.softmax_cross_entropy_loss,
    "Softplus": elementwise.softplus,
    "Softsign": elementwise.softsign,
    "Squeeze": layout.squeeze,
    "StringNormalizer": text.string_normalizer,
    "TopK": indexing.top_k,
    "Unsqueeze": layout.unsqueeze,
    "Upsample": resize.upsample,
}

_CLASSICAL: dict[str, Callable[..., Any]] = {
    "CategoryMapper": classical.category_mapper,
    "Normalizer": normalisation.normalizer,
    "SVMClassifier": classical.svm_classifier,
    "TreeEnsemble": trees.tree_ensemble,
    "TreeEnsembleClassifier": trees.tree_ensemble_classifier,
    "TreeEnsembleRegressor": trees.tree_ensemble_regressor,
    "ZipMap": classical.zip_map,
}

_MICROSOFT: dict[str, Callable[..., Any]] = {
    "Attention": attention.attention,
    "BiasGelu": elementwise.bias_gelu,
    "DequantizeLinear": quantisation.dequantize_linear,
    "DynamicQuantizeMatMul": quantised_products.dynamic_quantize_matmul,
    "EmbedLayerNormalization": normalisation.embed_layer_normalization,
    "FastGelu": elementwise.fast_gelu,
    "FusedConv": convolution.fused_conv,
    "FusedGemm": products.fused_gemm,
    "FusedMatMul": products.fused_matmul,
    "GatherBlockQuantized": quantised_products.gather_block_quantized,
    "Gelu": elementwise.gelu,
    "GroupQueryAttention": decoder_attention.group_query_attention,
    "MatMulIntegerToFloat": quantised_products.matmul_integer_to_float,
    "MatMulNBits": quantised_products.matmul_n_bits,
    "MultiHeadAttention": attention.multi_head_attention,
    "QAttention": attention.quantised_attention,
    "QuantizeLinear": quantisation.quantize_linear,
    "QuickGelu": elementwise.quick_gelu,
    "RotaryEmbedding": decoder_attention.rotary_embedding,
    "SkipLayerNormalization": normalisation.skip_layer_normalization,
    "SkipSimplifiedLayerNormalization": normalisation.skip_rms_normalization,
    "Tokenizer": text.tokenizer,
}

OURS: dict[str, dict[str, Callable[..., Any]]] = {
    "": _ONNX,
    "ai.onnx.ml": _CLASSICAL,
    "com.microsoft": _MICROSOFT,
}


@dataclass(frozen=True, slots=True)
class Typing:
    """The output types of an operator where no schema ties them to an input."""

    like: int = 0  # float outputs have the dtype of this input
    statistics: tuple[int, ...] = ()  # except these, which stay as they were computed


TYPINGS = {
    "EmbedLayerNormalization": Typing(like=2),
    "GatherBlockQuantized": Typing(like=2),
    "LayerNormalization": Typing(like=1, statistics=(1, 2)),  # onnxruntime's, below opset 17
    "LinearAttention": Typing(),
    "MatMulIntegerToFloat": Typing(like=2),
    "QAttention": Typing(like=2),
    "SimplifiedLayerNormalization": Typing(like=1, statistics=(1,)),
    "SkipLayerNormalization": Typing(statistics=(1, 2)),
    "SkipSimplifiedLayerNormalization": Typing(statistics=(1, 2)),
}
