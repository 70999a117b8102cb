"""Counts the multiply-adds of a graph's contractions, as their definitions have them."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from pathlib import Path

import onnx
from onnxscript import ir, optimizer

Shape = Sequence[int]
# From the shapes of a node's first operands and of its first result.
Counter = Callable[[Sequence[Shape], Shape], int]

COUNTERS: dict[str, Counter] = {
    "Conv": lambda operands, result: prod(result) * prod(operands[1][1:]),
    "MatMul": lambda operands, result: prod(result) * operands[0][-1],
    "Gemm": lambda operands, result: prod(operands[0]) * result[1],
    # Each step of each sequence meets every weight once.
    "LSTM": lambda operands, _: prod(operands[0][:2]) * (prod(operands[1]) + prod(operands[2])),
}
UNCOUNTED = {"Attention", "ConvTranspose", "Einsum", "GRU", "If", "Loop", "RNN", "Scan"}


def get_shape(value: ir.Value) -> Shape:
    if value.shape is None or not value.shape.is_static():
        raise ValueError(f"cannot count multiply-adds: '{value.name}' has shape {value.shape}")
    return value.shape.numpy()


def count_multiply_adds(path: Path, input_shapes: Mapping[str, Shape]) -> int:
    model = ir.from_proto(onnx.load(path, load_external_data=False))
    ir.external_data.set_base_dir(model.graph, path.parent)
    if not all(value.shape.is_static() for value in model.graph.inputs):
        for value in model.graph.inputs:
            value.shape = ir.Shape(input_shapes[value.name])
        optimizer.fold_constants(model, onnx_shape_inference=True)
    total = 0
    for node in model.graph:
        if node.op_type in UNCOUNTED:
            raise ValueError(f"cannot count the multiply-adds of {node.op_type} '{node.name}'")
        if count := COUNTERS.get(node.op_type):
            operands = [get_shape(value) for value in node.inputs[:3] if value is not None]
            total += count(operands, get_shape(node.outputs[0]))
    return total
