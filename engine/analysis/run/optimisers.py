"""Which level of onnxruntime's graph optimisation, and which optimiser, is behind a fault."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache

from ...errors import ModelError
from ...models.providers import Optimisation, ResourceError, optimisation_levels
from .narrowing import needed
from .results import OptimiserFault

# onnxruntime does not list these, and ignores a name that it lacks. Of two that would each do,
# the earlier is chosen, so those that only prepare the way for others come last.
_NAMES = """
    QDQSelectorActionTransformer DynamicQuantizeMatMulFusion MatMulIntegerToFloatFusion
    DQMatMulNBitsFusion MatMulNBitsFusion MatMulNBitsMlpFusion MatMulNBitsQkvFusion
    MatMulNBitsQLoRAFusion WeightBiasQuantization DoubleQDQPairsRemover ClipQuantRewrite
    ReluQuantRewrite QDQPropagationTransformer QDQS8ToU8Transformer QDQFinalCleanupTransformer
    Avx2WeightS8ToU8Transformer WhereDummyDq AttentionFusion GroupQueryAttentionFusion
    GroupQueryAttentionPreNormFusion EmbedLayerNormFusion BiasSkipLayerNormFusion
    SkipLayerNormFusion SimplifiedLayerNormFusion LayerNormFusion LayerNormFusionL1
    LayerNormFusionL2 BiasGeluFusion FastGeluFusion QuickGeluFusion GeluFusion GeluFusionL1
    GeluFusionL2 SwiGluFusion BiasSoftmaxFusion BiasDropoutFusion MatMulScaleFusion
    MatMulActivationFusion MatmulTransposeFusion MatMul_BatchNormalization_Fusion
    GemmActivationFusion GemmSumFusion GemmTransposeFusion MatMulAddFusion ConvAddActivationFusion
    ConvActivationFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion FuseReluClip
    DivMulFusion NotWhereFusion LabelEncoderFusion ReshapeFusion GatherSliceToSplitFusion
    GatherToSliceFusion SliceConcatToSpaceToDepthFusion NchwcTransformer NhwcTransformer
    GqaValueLayoutTransformer FuseFp16InitializerToFp32NodeTransformer CastChainElimination
    CastElimination NoopElimination ExpandElimination UnsqueezeElimination EliminateDropout
    EliminateIdentity EliminateSlice PreShapeNodeElimination TransposeOptimizer
    TransposeOptimizer_CPUExecutionProvider CommonSubexpressionElimination ConstantFolding
    ConstantSharing Level1_RuleBasedTransformer Level2_RuleBasedTransformer
"""
OPTIMISERS = tuple(_NAMES.split())
# Each trial loads the model. A large one gets only its level named, and not a timeout.
_SEARCH_SECONDS = 120


def find_optimisers(is_sound: Callable[[Optimisation], bool]) -> OptimiserFault | None:
    """The first level at which a run is not sound, and the optimisers to turn off.

    The run must be sound without optimisation. None if the fault does not come again.
    """
    deadline = time.monotonic() + _SEARCH_SECONDS

    @cache
    def trial(optimisation: Optimisation) -> bool:
        try:
            return is_sound(optimisation)
        except ResourceError:
            raise
        except ModelError:
            return False

    def suffices(names: frozenset[str]) -> bool:
        if time.monotonic() > deadline:
            raise TimeoutError
        return trial(Optimisation(disabled=tuple(sorted(names))))

    levels = optimisation_levels()
    first = next((i for i in range(1, len(levels)) if not trial(Optimisation(levels[i]))), None)
    if first is None:
        return None
    try:
        names = needed(OPTIMISERS, suffices)
    except TimeoutError:
        names = None
    remedy = Optimisation(disabled=tuple(names)) if names else Optimisation(levels[first - 1])
    return OptimiserFault(level=levels[first], remedy=remedy)
