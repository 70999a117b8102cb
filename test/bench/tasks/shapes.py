"""Races single operators against cuBLAS and cuDNN. One process takes all those of a model."""

import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from jobs import Record
from machine import CORES
from onnx import helper, numpy_helper

from . import race
from .device import DTYPES, Device, Entry
from .operators import Function, Operator, Product, load_operators
from .runtime import enter_bundle

ONNX_TYPES = {"f16": onnx.TensorProto.FLOAT16, "f32": onnx.TensorProto.FLOAT}
OPSET = 17


class Heat:
    """An operator with its operands, and its result in f64."""

    def __init__(self, device: Device, operator: Operator, precision: str, stem: Path) -> None:
        def draw(shape: tuple[int, ...], scale: float = 1) -> torch.Tensor:
            return (scale * torch.randn(shape, device=device.name)).to(DTYPES[precision])

        self.device, self.operator, self.precision = device, operator, precision
        self.onnx, self.bundle = stem.with_suffix(".onnx"), stem.with_suffix(".weft")
        self.inputs = {name: draw(shape) for name, shape in operator.inputs().items()}
        self.weights = {
            name: draw(shape, torch.Size(shape[1:]).numel() ** -0.5)
            for name, shape in operator.weights().items()
        }
        self.operands = [*self.inputs.values(), *self.weights.values()]
        self.expected = operator.apply(*(x.double() for x in self.operands))
        self.save_onnx()

    def save_onnx(self) -> None:
        def declare(name: str, x: torch.Tensor) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, ONNX_TYPES[self.precision], x.shape)

        graph = helper.make_graph(
            self.operator.nodes(),
            str(self.operator),
            [declare(name, x) for name, x in self.inputs.items()],
            [declare("y", self.expected)],
            [numpy_helper.from_array(w.cpu().numpy(), name) for name, w in self.weights.items()],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), self.onnx)

    def compile(self, weft: Path, target: str) -> subprocess.CompletedProcess[str]:
        options = [f"--target={target}", f"--precision={self.precision}"]
        command = [str(weft), "compile", str(self.onnx), *options, "-o", str(self.bundle)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    @contextmanager
    def enter_weft(self, compiled: subprocess.CompletedProcess[str]) -> Iterator[Entry]:
        if compiled.returncode != 0:
            raise RuntimeError(
                f"`weft compile` exited with {compiled.returncode}: {compiled.stderr}"
            )
        outputs = {"y": self.operands[0].new_empty(self.expected.shape)}
        with enter_bundle(self.device, self.bundle, self.inputs, outputs) as entry:
            yield entry

    @contextmanager
    def enter_peer(self, function: Function) -> Iterator[Entry]:
        yield self.device.capture(lambda: [function(*self.operands)])

    def run(self, compiled: subprocess.CompletedProcess[str]) -> Record:
        """An entrant that fails costs the others nothing, unless it takes the context with it."""
        entrants = {name: self.enter_peer(f) for name, f in self.operator.peers().items()}
        entrants["weft"] = self.enter_weft(compiled)
        results, failures = {}, {}
        for name, entrant in entrants.items():
            try:
                expected = [self.expected.cpu().numpy()]
                results[name] = race.run(self.device, entrant, expected, self.precision)
            except (RuntimeError, race.WrongOutputError) as error:
                failures[name] = str(error)
        times = {name: result["median_ms"] for name, result in results.items()}
        return {
            "name": f"{self.operator}, {self.precision}",
            "weft_ms": times.pop("weft", None),
            "peers": times,
            "relative_errors": {name: result["error"] for name, result in results.items()},
            "failures": failures,
        }


def measure(
    device: Device, weft: Path, target: str, precision: str, operators: list[Operator]
) -> Record:
    """All are compiled before any is timed, so that the host is quiet by then."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        heats = [
            Heat(device, operator, precision, Path(scratch, str(index)))
            for index, operator in enumerate(operators)
        ]
        with ThreadPoolExecutor(CORES) as pool:
            compiled = list(pool.map(lambda heat: heat.compile(weft, target), heats))
        return {"shapes": list(map(Heat.run, heats, compiled))}


def measure_model(device: Device, weft: Path, target: str, precision: str, folder: Path) -> Record:
    return measure(device, weft, target, precision, load_operators(folder))


def measure_cube(device: Device, weft: Path, target: str) -> Record:
    side = 256 if device.is_rehearsal else 4096
    return measure(device, weft, target, "f16", [Product(side, side, side)])
