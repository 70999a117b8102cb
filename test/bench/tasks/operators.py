"""The products, convolutions and attentions of a network, each as a model of its own."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from onnx import NodeProto, TensorProto
from onnx.helper import make_node, make_tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

Shapes = dict[str, tuple[int, ...]]
Function = Callable[..., torch.Tensor]

# Each kind gives the shapes of its `inputs` and `weights`, the ONNX `nodes` that make `y` of them,
# and the same function in PyTorch: as `apply`, and as each of its `peers` computes it.


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"matmul {self.m}x{self.n}x{self.k}"

    def inputs(self) -> Shapes:
        return {"x": (self.m, self.k)}

    def weights(self) -> Shapes:
        return {"w": (self.n, self.k)}

    def nodes(self) -> list[NodeProto]:
        return [make_node("Gemm", ["x", "w"], ["y"], transB=1)]

    def apply(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, w)

    def peers(self) -> dict[str, Function]:
        return {"cublas": self.apply}


@dataclass(frozen=True)
class Convolution:
    """Of square images, which lie with their channels last, as both sides keep them in a model."""

    batch: int
    side: int
    channels: int
    filters: int
    window: int
    stride: int
    padding: int
    groups: int

    def __str__(self) -> str:
        return (
            f"conv {self.batch}x{self.side}x{self.side}x{self.channels} to {self.filters}, "
            f"window {self.window} stride {self.stride} pad {self.padding} groups {self.groups}"
        )

    def inputs(self) -> Shapes:
        return {"x": (self.batch, self.side, self.side, self.channels)}

    def weights(self) -> Shapes:
        return {"w": (self.filters, self.window, self.window, self.channels // self.groups)}

    def nodes(self) -> list[NodeProto]:
        form = {"strides": [self.stride] * 2, "pads": [self.padding] * 4, "group": self.groups}
        return [
            make_node("Transpose", ["x"], ["x_nchw"], perm=[0, 3, 1, 2]),
            make_node("Transpose", ["w"], ["w_nchw"], perm=[0, 3, 1, 2]),
            make_node("Conv", ["x_nchw", "w_nchw"], ["y_nchw"], **form),
            make_node("Transpose", ["y_nchw"], ["y"], perm=[0, 2, 3, 1]),
        ]

    def apply(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        """The permutations are views, and move nothing."""
        x, w = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)
        y = functional.conv2d(x, w, stride=self.stride, padding=self.padding, groups=self.groups)
        return y.permute(0, 2, 3, 1)

    def peers(self) -> dict[str, Function]:
        return {"cudnn": self.apply}


@dataclass(frozen=True)
class Attention:
    """In f16, and without a mask or a bias, which not every peer takes."""

    batch: int
    heads: int
    length: int
    depth: int

    def __str__(self) -> str:
        return f"attention {self.batch}x{self.heads}x{self.length}x{self.depth}"

    def inputs(self) -> Shapes:
        return dict.fromkeys("qkv", (self.batch, self.heads, self.length, self.depth))

    def weights(self) -> Shapes:
        return {}

    def nodes(self) -> list[NodeProto]:
        """As the models' graphs spell it."""
        scale = make_tensor("scale", TensorProto.FLOAT16, [], [self.depth**-0.5])
        return [
            make_node("Constant", [], ["scale"], value=scale),
            make_node("Transpose", ["k"], ["k_turned"], perm=[0, 1, 3, 2]),
            make_node("MatMul", ["q", "k_turned"], ["products"]),
            make_node("Mul", ["products", "scale"], ["scores"]),
            make_node("Softmax", ["scores"], ["probabilities"], axis=-1),
            make_node("MatMul", ["probabilities", "v"], ["y"]),
        ]

    def apply(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(q, k, v)

    def peers(self) -> dict[str, Function]:
        def restrict(backend: SDPBackend) -> Function:
            def apply(*operands: torch.Tensor) -> torch.Tensor:
                # The CPU has no cuDNN.
                with sdpa_kernel(backend if operands[0].is_cuda else SDPBackend.MATH):
                    return self.apply(*operands)

            return apply

        return {
            "cudnn": restrict(SDPBackend.CUDNN_ATTENTION),
            "flash_attention": restrict(SDPBackend.FLASH_ATTENTION),
        }


Operator = Product | Convolution | Attention
KINDS = {kind.__name__: kind for kind in (Product, Convolution, Attention)}


class Recorder(TorchFunctionMode):
    """Notes the operators that run inside it, in order."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[Operator] = []
        self._probabilities = None

    def __torch_function__(
        self, function: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        match function.__name__, args:
            case "linear", [x, w, *_]:
                self.operators.append(Product(x.numel() // w.shape[1], *w.shape))
            case "conv2d", [x, w, _, (stride, _), (padding, _), (1, 1), groups]:
                batch, channels, side, _ = x.shape
                form = w.shape[0], w.shape[2], stride, padding, groups
                self.operators.append(Convolution(batch, side, channels, *form))
            case "lstm", [x, _, [input_weights, state_weights, *_], *_]:
                steps, batch, _ = x.shape
                self.operators.append(Product(steps * batch, *input_weights.shape))
                self.operators.append(Product(batch, *state_weights.shape))
            case "softmax", _:
                self._probabilities = result
            case "matmul", [probabilities, values] if probabilities is self._probabilities:
                self.operators.append(Attention(*values.shape))
        return result


def save_operators(operators: Iterable[Operator], folder: Path) -> None:
    distinct = [[type(op).__name__, asdict(op)] for op in dict.fromkeys(operators)]
    (folder / "operators.json").write_text(json.dumps(distinct))


def load_operators(folder: Path) -> list[Operator]:
    saved = json.loads((folder / "operators.json").read_text())
    return [KINDS[kind](**fields) for kind, fields in saved]
