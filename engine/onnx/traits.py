"""What can be known of an operator beyond its schema. `operators.py` has a row for each."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Trait(Enum):
    """One fact about an operator."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and every step asks for traits

    # Which input elements an output element reads. With none of these, a trace probes with NaN.
    ELEMENTWISE = auto()  # those that broadcast to it
    PER_CHANNEL = auto()  # the same, but the parameters lie along one axis
    REDUCTION = auto()  # all of them along some axes
    ROW_WISE = auto()  # its own row of the first input
    LOOKUP = auto()  # the part of a table that the other inputs ask for
    SHAPE_ONLY = auto()  # none: only shapes and types are read
    SHAPED_BY_VALUES = auto()  # the values decide the output's shape

    # What it computes.
    GIVES_SHAPE = auto()
    CAST = auto()
    RECODES = auto()  # the same tensor, in another dtype or quantised
    LAYOUT = auto()  # common data movement, which a conversion treats as part of its neighbours
    COMPARISON = auto()
    ARITHMETIC = auto()  # + − × ÷
    SUM = auto()  # adds up its operands, so +Inf and -Inf give NaN
    MULTIPLIES = auto()  # by a factor that may be 0, so Inf gives NaN
    PRODUCT_SUM = auto()  # a float matrix product or convolution
    INTERPOLATES = auto()
    EXPONENTIAL = auto()
    SOFTMAX = auto()  # of its first input, and nothing else
    FUSED_SOFTMAX = auto()  # has a Softmax inside, of more than its first input
    ATTENTION = auto()
    RECURRENT = auto()
    CENTRING_NORM = auto()  # subtracts a mean, and divides by a deviation
    SCALING_NORM = auto()  # only divides by a norm
    SUMMING_NORM = auto()  # adds up several inputs before it normalises
    CLASSIFIER = auto()  # gives a label for each row, and the scores that chose it
    DENSE_MODEL = auto()  # unlike a tree, reads all that it has learnt for every row
    CONTROL_FLOW = auto()  # runs its subgraphs in a way that a strict run can follow
    RANDOM = auto()
    SAMPLER = auto()  # random, with odds that its input's values give

    # What it does with NaN and Inf.
    EXPECTS_BAD = auto()  # is there to be given them
    PREPARES_CHOICE = auto()  # reads them only to help a later node drop them
    CARRIES_NAN = auto()  # always, so a probe whose NaN does not come out was not read
    SATURATES = auto()  # given a true infinity, its finite answer is the right one
    CAPS_INF = auto()  # onnxruntime starts from the largest finite number, so Inf may become that
    IGNORES_LOW = auto()  # a score far below the best of its row has no part in the result
    HAS_DOMAIN = auto()  # gives NaN outside its domain
    FAILS_AT_ZERO = auto()  # an operand of 0 can make it give NaN or Inf
    NEEDS_POSITIVE = auto()  # so generated inputs that reach it are positive

    # How it rounds, and what it costs.
    GROWS = auto()  # can overflow: its result can be larger than its operands
    WRAPS = auto()  # an integer result can leave its dtype, though it does not grow as a float
    MODULAR = auto()  # keeps a remainder or some bits, which shows that a wrap before it is meant
    KEEPS_SQUARE = auto()  # grows with the square of an activation, if an input does
    ABSOLUTE_ERROR = auto()  # its error follows its input's absolute error, not the relative one
    ANY_ORDER = auto()  # adds many terms, in an order that the specification leaves open
    QUANTISES = auto()  # rounds to integers, so a near tie may fall on either side
    AS_STORED = auto()  # its result depends on its input's dtype, so the reference keeps that
    PREPACKS = auto()  # onnxruntime has another kernel, with other numbers, for constant weights
    COSTLY = auto()  # worth several threads even on small tensors


@dataclass(frozen=True, slots=True)
class Operator:
    """A row of the table. Positions are those of inputs, from 0."""

    traits: frozenset[Trait] = frozenset()
    moves: tuple[int, ...] | range = ()  # inputs whose values it places in the output unchanged
    sizes: tuple[int, ...] = ()  # inputs that hold sizes, which no conversion may round
    coordinates: tuple[int, ...] = ()  # float inputs that say where to read
    # For each input that holds indices: its position, that of the table, and the default axis.
    indices: tuple[tuple[int, int, int], ...] = ()
    takes_inf: tuple[int, ...] = ()  # inputs in which an infinity has a plain meaning
    losing_sign: int = 0  # of the infinity that loses to any other operand
    ruled_out: int = 0  # for ArgMax and the like: the sign of the Inf that is never chosen
    scale: int | None = None  # the input by which a quantiser divides
    type_attribute: str = ""  # the attribute that names the type of the first output
    keep_reason: str = ""  # why it is never converted to float16

    def has(self, *traits: Trait) -> bool:
        """Whether it has any of these."""
        return not self.traits.isdisjoint(traits)
