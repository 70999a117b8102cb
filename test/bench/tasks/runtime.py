"""Weft's C API on PyTorch's tensors and stream, so that a bundle is timed just as its peers are."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p, sizeof
from functools import cache, partial
from pathlib import Path

import torch
from machine import KIT

from .device import Device, Entry

Tensors = Mapping[str, torch.Tensor]

# These follow weft/weft.h.
TYPES = {torch.float32: 1, torch.int64: 7, torch.float16: 10}


class ModelOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("device", c_char_p), ("target", c_char_p))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("memory", c_int),
        ("rank", c_size_t),
        ("extents", POINTER(c_int64)),
        ("data", c_void_p),
    )


@cache
def library() -> ctypes.CDLL:
    opened = ctypes.CDLL(str(KIT / "lib" / "libweft_runtime.so.1"))
    opened.weft_last_error.restype = c_char_p
    return opened


def call(function: str, *arguments: object) -> None:
    if getattr(library(), function)(*arguments) != 0:
        raise RuntimeError(f"{function}: {library().weft_last_error().decode()}")


def bind(function: str, context: c_void_p, tensors: Tensors) -> None:
    for name, tensor in tensors.items():
        assert tensor.is_contiguous()
        extents = (c_int64 * tensor.dim())(*tensor.shape)
        kind = TYPES[tensor.dtype], tensor.is_cuda
        described = Tensor(sizeof(Tensor), *kind, tensor.dim(), extents, tensor.data_ptr())
        call(function, context, name.encode(), byref(described))


@contextmanager
def enter_bundle(
    device: Device, bundle: Path, inputs: Tensors, outputs: Tensors
) -> Iterator[Entry]:
    model, context = c_void_p(), c_void_p()
    options = ModelOptions(sizeof(ModelOptions), device.weft_name.encode())
    with ExitStack() as stack:
        call("weft_model_open", bytes(bundle), byref(options), byref(model))
        stack.callback(library().weft_model_free, model)
        call("weft_context_create", model, None, byref(context))
        stack.callback(library().weft_context_free, context)
        bind("weft_bind_input", context, inputs)
        bind("weft_bind_output", context, outputs)
        launch = partial(call, "weft_enqueue", context, c_void_p(device.stream))
        yield Entry(launch, list(outputs.values()))
        call("weft_wait", context)
