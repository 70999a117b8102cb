"""Weft's C API through ctypes. The structs and numbers follow weft/weft.h."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p, sizeof
from pathlib import Path

LIBRARY = "libweft_runtime.so.1"
TYPES = {"float32": 1, "int64": 7, "float16": 10}


class ModelOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("device", c_char_p), ("target", c_char_p))


class ContextOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("threads", c_size_t))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("memory", c_int),
        ("rank", c_size_t),
        ("extents", POINTER(c_int64)),
        ("data", c_void_p),
    )


class VariantInfo(ctypes.Structure):
    """Only its first fields."""

    _fields_ = (("index", c_size_t), ("target", c_char_p))


def describe_tensor(dtype: str, shape: Sequence[int], address: int, *, on_device: bool) -> Tensor:
    extents = (c_int64 * len(shape))(*shape)
    return Tensor(sizeof(Tensor), TYPES[dtype], on_device, len(shape), extents, address)


class Context:
    """A bundle, loaded on a device by the runtime in the folder `libraries`, and ready to bind."""

    def __init__(self, libraries: Path, bundle: Path, device: str, threads: int = 0) -> None:
        self.library = ctypes.CDLL(str(libraries / LIBRARY))
        self.library.weft_last_error.restype = c_char_p
        self.handle, model = c_void_p(), c_void_p()
        options = ModelOptions(sizeof(ModelOptions), device.encode())
        self.check(self.library.weft_model_open(bytes(bundle), byref(options), byref(model)))
        pool = ContextOptions(sizeof(ContextOptions), threads)
        try:
            self.check(self.library.weft_context_create(model, byref(pool), byref(self.handle)))
        finally:
            # The context keeps its model alive.
            self.library.weft_model_free(model)

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.weft_last_error().decode())

    def bind_input(self, name: str, tensor: Tensor) -> None:
        self.check(self.library.weft_bind_input(self.handle, name.encode(), byref(tensor)))

    def bind_output(self, name: str, tensor: Tensor) -> None:
        self.check(self.library.weft_bind_output(self.handle, name.encode(), byref(tensor)))

    def get_target(self) -> str:
        """Of the variant that the bound inputs select."""
        variant = POINTER(VariantInfo)()
        self.check(self.library.weft_context_variant(self.handle, byref(variant)))
        return variant.contents.target.decode()

    def enqueue(self, stream: int) -> None:
        self.check(self.library.weft_enqueue(self.handle, c_void_p(stream)))

    def wait(self) -> None:
        self.check(self.library.weft_wait(self.handle))

    def run(self) -> None:
        self.check(self.library.weft_run(self.handle))

    def close(self) -> None:
        self.library.weft_context_free(self.handle)
