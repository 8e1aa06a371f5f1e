"""Random graphs of the operators that lie between a network's layers: arithmetic, masks, casts, moves and indexing.

Each node is tried in ONNX Runtime as it is added, which says whether it is valid and what it gives. Inputs are small
multiples of a quarter, so many results are exact, and only those meet an operator that a rounding could flip.
"""

import random
from typing import NamedTuple

import numpy as np
from onnx import helper

from support import make_model, run_ort

OPSET = 20
LARGEST_VALUE, LARGEST_SIZE = 64, 20000


class Value(NamedTuple):
    name: str
    array: np.ndarray
    is_exact: bool = True

    @property
    def shape(self):
        return self.array.shape


class Unfit(Exception):
    """The node that was drawn cannot be added."""


class MixedGraph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.feed, self.constants, self.values = [], {}, {}, []
        extents = [1, 2, 3, 4, 5, 8, 16, 19, 33, 64]
        shape = [self.pick(1, 2), *self.random.choices(extents, k=self.pick(1, 2, 2, 3))]
        self.values.append(self.fed(self.quarters(shape)))
        for _ in range(self.pick(6, 12, 30)):
            try:
                self.values.append(self.pick(*RECIPES)(self, self.pick(*self.values[-2:] * 4, *self.values)))
            except Unfit:
                continue
        read = {name for node in self.nodes for name in node.input}
        shown = [v for v in self.values if v.name not in read or self.random.random() < 0.1]
        self.outputs = {v.name: v.array for v in shown or self.values[-1:]}

    def model(self):
        types = {name: (array.dtype, None) for name, array in self.outputs.items()}
        return make_model(self.nodes, self.feed, types, self.constants, OPSET).SerializeToString()

    def pick(self, *choices):
        return self.random.choice(choices)

    def axis(self, x):
        require(x.shape)
        return self.random.randrange(-len(x.shape), len(x.shape))

    def quarters(self, shape, dtype=np.float32):
        whole = self.numbers.integers(-8, 9, shape)
        return np.asarray({"f": whole / 4, "b": whole > 0, "u": abs(whole)}.get(np.dtype(dtype).kind, whole), dtype)

    def fed(self, array):
        self.feed[name := f"x{len(self.feed)}"] = array
        return Value(name, array)

    def constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(array)
        return Value(name, self.constants[name])

    def partner(self, x, dtype=None):
        """An operand that broadcasts with `x`: an earlier value, an input or a constant."""
        dtype = dtype or x.array.dtype
        earlier = [v for v in self.values if v.array.dtype == dtype and v.shape == x.shape]
        if earlier and self.pick(True, False):
            return self.pick(*earlier)
        shape = [self.pick(1, extent, extent) for extent in x.shape][self.pick(0, 0, 1, 2, 9) :]
        return self.pick(self.fed, self.constant, self.constant)(self.quarters(shape, dtype))

    def node(self, op, *operands, outputs=1, rounds=False, **attributes):
        """Gives one of its outputs. Operands that are not values become constants, and None is omitted."""
        given = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        names = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in given], names, **attributes)
        feed = {x.name: x.array for x in given if x}
        try:
            results = run_ort(make_model([node], feed, names, opset=OPSET), feed)
        except Exception as error:
            raise Unfit from error
        require(all(0 < y.size <= LARGEST_SIZE and (abs(y.astype(float)) <= LARGEST_VALUE).all() for y in results))
        self.nodes.append(node)
        is_exact = not rounds and all(x.is_exact for x in given if x)
        name, array = self.pick(*zip(names, results, strict=True))
        return Value(name, array, is_exact and not (array.astype(float) * 64 % 1).any())


def require(condition):
    if not condition:
        raise Unfit


def exact(*operands):
    require(all(x.is_exact for x in operands))
    return operands


def smooth(g, x):
    names = "Sigmoid Tanh Exp Erf Softplus Softsign HardSigmoid HardSwish Gelu Mish Elu Selu LeakyRelu Sin Cos"
    return g.node(g.pick(*names.split()), x, rounds=True)


def piecewise(g, x):
    op = g.pick("Relu", "Abs", "Neg", "Identity", "Clip", "Floor", "Ceil", "Round", "Sign")
    bounds = [g.pick(None, x.array.dtype.type(bound)) for bound in (0, 1)] * (op == "Clip")
    return g.node(op, *(exact(x) if op in ("Floor", "Ceil", "Round", "Sign") else [x]), *bounds)


def arithmetic(g, x):
    op = g.pick("Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", "Sum", "PRelu")
    return g.node(op, *g.random.sample([x, g.partner(x)], 2))


def scaling(g, x):
    op, number = g.pick(("Div", 2), ("Div", 4), ("Pow", 2), ("Pow", 3), ("Mul", -1), ("Mul", 1), ("Add", 0))
    return g.node(op, x, np.array(number).astype(x.array.dtype), rounds=op == "Pow" and x.array.dtype.kind == "f")


def comparison(g, x):
    op = g.pick("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
    return g.node(op, *exact(*g.random.sample([x, g.partner(x)], 2)))


def logic(g, x):
    mask = x if x.array.dtype == bool else comparison(g, x)
    op = g.pick("And", "Or", "Xor", "Not")
    return g.node(op, mask, *([] if op == "Not" else [g.partner(mask)]))


def choice(g, x):
    mask = g.pick(comparison, lambda g, x: g.partner(x, np.bool_))(g, x)
    return g.node("Where", mask, *g.random.sample([x, g.partner(x)], 2))


def cast(g, x):
    dtype = np.dtype(g.pick(np.float32, np.float32, np.float32, np.int32, np.int64, np.bool_, np.uint8, np.float16))
    require(dtype.kind != "u" or (x.array >= 0).all())
    y = g.node("Cast", *exact(x), to=helper.np_dtype_to_tensor_dtype(dtype))
    return g.node("Cast", y, to=1) if dtype == np.float16 or g.pick(True, False) else y


def transpose(g, x):
    require(x.shape)
    return g.node("Transpose", x, perm=g.random.sample(range(len(x.shape)), len(x.shape)))


def reshape(g, x):
    axis = g.axis(x) % len(x.shape)
    factor = g.pick(*(n for n in (1, 2, 3, 4) if x.shape[axis] % n == 0))
    middle = g.pick((factor, -1), (-1, factor))
    shape = g.pick((*x.shape[:axis], *middle, *x.shape[axis + 1 :]), (*x.shape[:axis], -1, *x.shape[axis + 2 :]))
    require(len(shape) <= 6)
    return g.node("Reshape", x, np.int64(shape))


def part(g, x):
    axis = g.axis(x)
    extent, step = x.shape[axis], g.pick(1, 1, 2, -1, -3)
    start = g.random.randrange(extent)
    if start and g.pick(True, False):
        return g.node("Split", x, np.int64([start, extent - start]), axis=axis, outputs=2)
    return g.node("Slice", x, *np.int64([[start], [99 * step], [axis], [step]]))


def join(g, x):
    alike = [v for v in g.values if v.shape == x.shape and v.array.dtype == x.array.dtype]
    others = [g.pick(*alike, g.constant(g.quarters(x.shape, x.array.dtype))) for _ in range(g.pick(1, 1, 2))]
    return g.node("Concat", *g.random.sample([x, *others], len(others) + 1), axis=g.axis(x))


def widen(g, x):
    counts = np.int64([g.pick(1, 1, 2) for _ in x.shape])
    op = g.pick("Tile", "Expand", "Pad")
    if op == "Pad":
        return g.node(op, x, np.int64([*counts - 1, *counts[::-1] - 1]), mode=g.pick("constant", "edge", "reflect"))
    return g.node(op, x, counts if op == "Tile" else np.where(np.int64(x.shape) == 1, counts + 1, 1))


def gather(g, x):
    axis, op = g.axis(x), g.pick("Gather", "Gather", "GatherElements")
    indices = g.numbers.integers(-x.shape[axis], x.shape[axis], g.pick((), (1,), (3,)) if op == "Gather" else x.shape)
    return g.node(op, x, g.pick(g.fed, g.constant)(np.asarray(indices)), axis=axis)


def scatter(g, x):
    require(x.shape)
    update = g.constant(g.quarters((1, *x.shape[1:]), x.array.dtype))
    return g.node("ScatterND", x, np.int64([[g.random.randrange(x.shape[0])]]), update)


def reduction(g, x):
    op = g.pick("ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceL2")
    rounds = op in ("ReduceMean", "ReduceL2")
    require(x.array.dtype.kind == "f" or not rounds)
    axes = np.int64(sorted({g.axis(x) % len(x.shape) for _ in range(g.pick(1, 1, 2))}))
    return g.node(op, x, axes, keepdims=g.pick(0, 1), rounds=rounds)


def along_a_line(g, x):
    op, axis = g.pick("Softmax", "LogSoftmax", "CumSum", "ArgMax", "ArgMin", "TopK"), g.axis(x)
    if op == "TopK":
        return g.node(op, *exact(x), np.int64([g.random.randint(1, x.shape[axis])]), axis=axis, outputs=2)
    if op == "CumSum":
        return g.node(op, x, np.int64(axis))
    return g.node(op, *(exact(x) if "Arg" in op else [x]), axis=axis, rounds="max" in op)


def product(g, x):
    require(len(x.shape) >= 2 and x.array.dtype == np.float32)
    batch = g.pick((), x.shape[:-2])
    other = g.pick(g.fed, g.constant)(g.quarters((*batch, x.shape[-1], g.pick(1, 3, 16, 21))) / 4)
    return g.node("MatMul", x, other, rounds=True)


def window(g, x):
    require(len(x.shape) in (3, 4) and x.array.dtype == np.float32)
    rank, side, op = len(x.shape) - 2, g.pick(1, 3), g.pick("Conv", "Conv", "MaxPool", "AveragePool")
    weights = [g.quarters((g.pick(x.shape[1], 8), x.shape[1], *[side] * rank)) / 8] * (op == "Conv")
    return g.node(op, x, *weights, kernel_shape=[side] * rank, pads=[side // 2] * 2 * rank, rounds=op != "MaxPool")


def survivors(g, x):
    """From here on, shapes depend on data."""
    places = g.node("Transpose", g.node("NonZero", comparison(g, x)))
    return g.node("GatherND", x, places)


RECIPES = [smooth, piecewise, arithmetic, arithmetic, arithmetic, scaling, comparison, logic, choice, cast, cast]
RECIPES += [transpose, reshape, part, join, widen, gather, scatter, reduction, along_a_line, product, window, survivors]
