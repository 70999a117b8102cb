"""Weft's C API on PyTorch's tensors and stream, so that a bundle is timed just as its peers are."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import torch
from machine import KIT
from weft_api import Context, Tensor, describe_tensor

from .device import Device, Entry

Tensors = Mapping[str, torch.Tensor]


def describe(tensor: torch.Tensor) -> Tensor:
    assert tensor.is_contiguous()
    dtype = str(tensor.dtype).removeprefix("torch.")
    return describe_tensor(dtype, tensor.shape, tensor.data_ptr(), on_device=tensor.is_cuda)


@contextmanager
def enter_bundle(
    device: Device, bundle: Path, inputs: Tensors, outputs: Tensors
) -> Iterator[Entry]:
    with closing(Context(KIT / "lib", bundle, device.weft_name)) as context:
        for name, tensor in inputs.items():
            context.bind_input(name, describe(tensor))
        for name, tensor in outputs.items():
            context.bind_output(name, describe(tensor))
        yield Entry(partial(context.enqueue, device.stream), list(outputs.values()))
        context.wait()
