"""Writes seeded models of one operator each, with ONNX Runtime's outputs, for `./dev conformance`.

ONNX's node tests are tiny, and try each option alone. These mix the options, reach the sizes at
which Weft changes method, and cover ONNX Runtime's own operators.
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


@dataclass
class Node:
    """An input is an array, or None if it is left out. Those at `constants` become weights."""

    op: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    constants: tuple[int, ...] = ()
    outputs: int = 1
    opset: int = 21


class Draw(random.Random):
    def __init__(self, seed: int):
        super().__init__(seed)
        self.arrays = np.random.default_rng(seed)

    def flag(self) -> int:
        return self.randint(0, 1)

    def maybe(self, value: Any) -> Any:
        return value if self.flag() else None

    def sizes(self, count: int, least: int = 1, most: int = 5) -> list[int]:
        return [self.randint(least, most) for _ in range(count)]

    def floats(self, *shape: int) -> np.ndarray:
        return self.arrays.standard_normal(shape).astype(np.float32)

    def integers(self, least: int, end: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
        return self.arrays.integers(least, end, shape).astype(dtype)

    def bytes(self, dtype: Any, *shape: int) -> np.ndarray:
        return self.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)

    def scales(self, *shape: int) -> np.ndarray:
        return self.arrays.uniform(0.01, 0.05, shape).astype(np.float32)

    def window(self, kernel: list[int]) -> dict[str, Any]:
        pads = [self.randrange(size) for size in 2 * kernel]
        strides, dilations = self.sizes(len(kernel), 1, 3), self.sizes(len(kernel), 1, 2)
        return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def conv_transpose(draw: Draw) -> Node:
    rank, groups = draw.randint(1, 3), draw.randint(1, 2)
    inputs, outputs = draw.sizes(2, 1, 9)
    window = draw.window(draw.sizes(rank, 1, 4))
    window["output_padding"] = [draw.randrange(stride) for stride in window["strides"]]
    x = draw.floats(2, groups * inputs, *draw.sizes(rank, 4, 6))
    weights = draw.floats(groups * inputs, outputs, *window["kernel_shape"])
    bias = draw.maybe(draw.floats(groups * outputs))
    return Node("ConvTranspose", [x, weights, bias], window | {"group": groups}, (1,))


def pool(draw: Draw) -> Node:
    rank = draw.randint(1, 3)
    x = draw.floats(2, 3, *draw.sizes(rank, 6, 9))
    window = draw.window(draw.sizes(rank, 1, 3))
    if draw.flag():
        return Node("LpPool", [x], window | {"p": draw.randint(1, 3)})
    options = {"ceil_mode": draw.flag(), "storage_order": draw.flag()}
    return Node("MaxPool", [x.round()], window | options, outputs=2)


def resize(draw: Draw) -> Node:
    mode = draw.choice(["nearest", "linear", "cubic"])
    alignments = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
    by_sizes = draw.flag()
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": draw.choice(alignments + by_sizes * ["align_corners"]),
        "nearest_mode": draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "exclude_outside": mode == "cubic" and draw.flag(),
    }
    scales = np.array([1, 1, *draw.choices([0.3, 0.5, 0.7, 1.5, 2, 3, 2.6], k=2)], np.float32)
    sizes = np.array([1, 2, *draw.sizes(2, 2, 30)])
    targets = [None, sizes] if by_sizes else [scales]
    x = draw.floats(1, 2, *draw.sizes(2, 7, 20))
    return Node("Resize", [x, None, *targets], attributes, (2, 3))


def grid_sample(draw: Draw) -> Node:
    rank = draw.randint(2, 3)
    attributes = {
        "mode": draw.choice(["linear", "nearest"] + (rank == 2) * ["cubic"]),
        "padding_mode": draw.choice(["zeros", "border", "reflection"]),
        "align_corners": draw.flag(),
    }
    x, grid = draw.floats(2, 3, *draw.sizes(rank, 2, 7)), draw.floats(2, *draw.sizes(rank), rank)
    return Node("GridSample", [x, 1.5 * grid], attributes)


def roi_align(draw: Draw) -> Node:
    corners = 6 * draw.floats(5, 2) + 8
    regions = np.hstack([corners, corners + 8 * abs(draw.floats(5, 2))])
    attributes = {
        "coordinate_transformation_mode": draw.choice(["half_pixel", "output_half_pixel"]),
        "mode": draw.choice(["avg", "max"]),
        "spatial_scale": draw.choice([0.5, 1.0]),
        **{
            name: draw.randint(1, 3) for name in ("sampling_ratio", "output_height", "output_width")
        },
    }
    inputs = [draw.floats(2, 3, 9, 12), regions, draw.integers(0, 2, 5)]
    return Node("RoiAlign", inputs, attributes)


def einsum(draw: Draw) -> Node:
    sizes = dict(zip("abcde", draw.sizes(5, 1, 9), strict=True))
    terms = [
        "".join(draw.choices("abcde", k=draw.randint(1, 3))) for _ in range(draw.randint(1, 3))
    ]
    used = sorted(set("".join(terms)))
    result = "".join(draw.sample(used, draw.randint(0, len(used))))
    dots, leading = draw.choice([("", []), ("...", [2])])
    equation = ",".join(dots + term for term in terms) + (
        f"->{dots}{result}" if dots or draw.flag() else ""
    )
    inputs = [draw.floats(*leading, *(sizes[letter] for letter in term)) for term in terms]
    return Node("Einsum", inputs, {"equation": equation})


def draw_long_axis(draw: Draw) -> tuple[list[int], int]:
    shape = draw.sizes(draw.randint(1, 3), 1, 3)
    axis = draw.randrange(len(shape))
    shape[axis] = draw.choice([1, 7, 128, 129, 257, 1000, 5003])
    return shape, axis


def top_k(draw: Draw) -> Node:
    shape, axis = draw_long_axis(draw)
    x = (30 * draw.floats(*shape)).round().astype(draw.choice(["f4", "f8", "i4", "i8"]))
    k = np.array([min(draw.choice([1, 5, 200, shape[axis]]), shape[axis])])
    return Node("TopK", [x, k], {"axis": axis, "largest": draw.flag()}, (1,), outputs=2)


def cum_sum(draw: Draw) -> Node:
    shape, axis = draw_long_axis(draw)
    x = (9 * draw.floats(*shape)).astype(draw.choice(["f4", "f8", "i4", "i8"]))
    attributes = {"exclusive": draw.flag(), "reverse": draw.flag()}
    return Node("CumSum", [x, np.array(axis)], attributes, (1,))


def scatter(draw: Draw) -> Node:
    shape, axis = draw_long_axis(draw)
    size, count = shape[axis], draw.choice([1, 50, 300, 6000])
    reduction = draw.choice(["none", "add", "max", "min"])
    x, constants = draw.floats(*shape), draw.choice([(), (1,)])
    if draw.flag():
        listed = [count if at == axis else draw.randint(1, most) for at, most in enumerate(shape)]
        inputs = [x, draw.integers(-size, size, *listed), draw.floats(*listed)]
        return Node("ScatterElements", inputs, {"axis": axis, "reduction": reduction}, constants)
    # Which of two equal indices wins is open, so they are distinct unless they are combined.
    places = int(np.prod(shape[: axis + 1]))
    flat = draw.arrays.choice(places, min(count, places), replace=reduction != "none")
    indices = np.stack(np.unravel_index(flat, shape[: axis + 1]), -1)
    inputs = [x, indices, draw.floats(len(flat), *shape[axis + 1 :])]
    return Node("ScatterND", inputs, {"reduction": reduction}, constants)


def integer_product(draw: Draw) -> Node:
    """Large numbers of one sign make sums that f32 cannot hold."""
    depth, least = draw.choice([3, 64, 300, 2500]), draw.choice([0, 200])
    zeros = [draw.maybe(draw.integers(0, 30, dtype=np.uint8)) for _ in range(2)]
    forms: list[tuple[str, list[tuple[int, ...]]]] = [
        ("MatMulInteger", [(2, draw.randint(1, 20), depth), (depth, draw.randint(1, 40))]),
        ("ConvInteger", [(1, depth, 5, 6), (9, depth, 3, 3)]),
    ]
    op, shapes = draw.choice(forms)
    operands = [draw.integers(least, 256, *shape, dtype=np.uint8) for shape in shapes]
    return Node(op, operands + zeros, constants=draw.choice([(), (1, 3)]))


def quantize(draw: Draw) -> Node:
    shape, axis = draw.sizes(3, 3, 12), draw.randrange(3)
    block = draw.choice([0, 2, 4])
    blocks = [-(-size // block) if block and at == axis else size for at, size in enumerate(shape)]
    each = blocks if block else draw.choice([[], [shape[axis]]])
    dtype = draw.choice([np.int8, np.uint8, np.int16])
    op, x = draw.choice(
        [("QuantizeLinear", draw.floats(*shape)), ("DequantizeLinear", draw.bytes(dtype, *shape))]
    )
    inputs = [x, draw.scales(*each), draw.bytes(dtype, *each)]
    return Node(op, inputs, {"axis": axis, "block_size": block}, draw.choice([(), (1, 2)]))


def quantized(draw: Draw) -> Node:
    def unit() -> list[np.ndarray]:
        return [draw.scales(), draw.bytes(np.uint8)]

    def operand(*shape: int) -> list[np.ndarray]:
        return [draw.bytes(np.uint8, *shape), *unit()]

    image, matrix = operand(1, 3, 6, 6), operand(9, 9)
    weights, scales, zero = matrix[0], draw.scales(9), matrix[2]
    forms: list[tuple[str, list[Any], dict[str, Any]]] = [
        ("QLinearAdd", image + operand(6) + unit(), {}),
        ("QLinearMul", image + operand(6) + unit(), {}),
        ("QLinearSigmoid", image + unit(), {}),
        ("QLinearLeakyRelu", image + unit(), {"alpha": 0.1}),
        ("QLinearConcat", unit() + image + operand(1, 2, 6, 6), {"axis": 1}),
        ("QLinearWhere", [draw.floats(6) > 0, *image, *operand(6), *unit()], {}),
        ("QLinearAveragePool", image + unit(), {"kernel_shape": [3, 3]}),
        ("QLinearGlobalAveragePool", image + unit(), {"channels_last": draw.flag()}),
        ("QGemm", operand(9, 9) + matrix, {"transA": draw.flag(), "transB": draw.flag()}),
        ("DynamicQuantizeMatMul", [draw.floats(2, 9), *matrix, draw.floats(9)], {}),
        ("MatMulIntegerToFloat", [weights.T, weights, matrix[1], scales, zero], {}),
    ]
    op, inputs, attributes = draw.choice(forms)
    return Node(f"com.microsoft.{op}", inputs, attributes)


def attention(draw: Draw) -> Node:
    batch, heads, size = 2, draw.randint(1, 3), draw.choice([4, 16])
    queries, past, width = draw.choice([1, 5, 20]), draw.choice([0, 3]), heads * size
    keys = past + queries
    masks = [
        draw.integers(1, keys + 1, batch, dtype=np.int32),
        draw.integers(0, 2, batch, keys, dtype=np.int32) | (np.arange(keys) == 0),
        draw.integers(0, 2, batch, queries, keys, dtype=np.int32) | (np.arange(keys) == 0),
    ]
    mask, bias = draw.maybe(draw.choice(masks)), draw.floats(3 * width)
    extra = draw.maybe(draw.floats(draw.choice([1, batch]), heads, queries, keys))
    attributes = {"num_heads": heads, "unidirectional": draw.flag(), "scale": draw.maybe(0.3)}
    cache = draw.floats(2, batch, heads, past, size)
    if draw.flag():
        x, weights = draw.floats(batch, queries, 12), draw.floats(12, 3 * width) / 3
        inputs = [x, weights, bias, mask, cache if past else None, None if past else extra]
        return Node("com.microsoft.Attention", inputs, attributes, (1, 2), 2 if past else 1)
    inputs = [*draw.floats(3, batch, queries, width), draw.maybe(bias), mask, extra]
    inputs += list(cache) if past else []
    return Node("com.microsoft.MultiHeadAttention", inputs, attributes, outputs=3 if past else 1)


def standard_attention(draw: Draw) -> Node:
    shared, size = draw.randint(1, 2), draw.choice([4, 16])
    heads, queries, keys = (
        shared * draw.randint(1, 2),
        draw.choice([1, 5, 20]),
        draw.choice([7, 24]),
    )
    query, (key, value) = (
        draw.floats(2, heads, queries, size),
        draw.floats(2, 2, shared, keys, size),
    )
    shape = (draw.choice([1, 2]), 1, queries, keys)
    mask = draw.choice([None, draw.floats(*shape), draw.floats(*shape) > 0.8])
    lengths = draw.maybe(draw.integers(1, keys + 1, 2))
    attributes = {"is_causal": draw.flag(), "scale": draw.maybe(0.3), "softcap": draw.maybe(2.0)}
    return Node("Attention", [query, key, value, mask, None, None, lengths], attributes, opset=24)


def transformer_part(draw: Draw) -> Node:
    width = draw.choice([5, 64])
    x, skip = draw.floats(2, 2, 7, width)
    scale, shift, bias = draw.floats(3, width)
    ids, segments, positions = draw.integers(0, 9, 3, 2, 7, dtype=np.int32)
    mask = draw.maybe((np.arange(7) < [[3], [7]]).astype(np.int32))
    embedded = [ids, segments, *draw.floats(3, 9, width), scale, shift, mask, draw.maybe(positions)]
    flips = {name: draw.flag() for name in ("transA", "transB", "transBatchA", "transBatchB")}
    nodes = [
        Node("SkipLayerNormalization", [x, skip, scale, draw.maybe(shift), draw.maybe(bias)]),
        Node("SkipSimplifiedLayerNormalization", [x, skip, scale, draw.maybe(bias)]),
        Node("EmbedLayerNormalization", embedded, outputs=2),
        Node("BiasGelu", [x, bias]),
        Node("FastGelu", [x, draw.maybe(bias)]),
        Node("QuickGelu", [x]),
        Node("FusedMatMul", list(draw.floats(2, 4, 4, 4)), flips | {"alpha": 0.5}),
    ]
    node = draw.choice(nodes)
    node.op = f"com.microsoft.{node.op}"
    return node


FAMILIES: list[Callable[[Draw], Node]] = [
    *(conv_transpose, pool, resize, grid_sample, roi_align, einsum, top_k, cum_sum, scatter),
    *(integer_product, quantize, quantized, attention, standard_attention, transformer_part),
]


def write_case(node: Node, folder: Path) -> None:
    names = ["" if value is None else f"x{at}" for at, value in enumerate(node.inputs)]
    given = {name: np.array(value) for name, value in zip(names, node.inputs, strict=True) if name}
    weights = [
        numpy_helper.from_array(given.pop(n), n)
        for n in list(given)
        if int(n[1:]) in node.constants
    ]
    outputs = [f"y{at}" for at in range(node.outputs)]
    domain, _, op = node.op.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **node.attributes)],
        folder.name,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        weights,
    )
    opsets = [helper.make_opsetid("", node.opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(outputs, given)

    (folder / "data").mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for kind, tensors in {"input": given.values(), "output": results}.items():
        for at, value in enumerate(tensors):
            onnx.save_tensor(numpy_helper.from_array(value), folder / "data" / f"{kind}_{at}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=40, help="of each family")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    for family in FAMILIES:
        for seed in range(options.count):
            write_case(family(Draw(seed)), options.folder / f"{family.__name__}-{seed}")


if __name__ == "__main__":
    main()
