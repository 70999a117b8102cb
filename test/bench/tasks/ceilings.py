"""The most that PyTorch gets from the card, which no kernel of Weft's is likely to pass."""

import math
from collections.abc import Callable

import torch
from jobs import Record

from .device import Device


def time_ms(device: Device, work: Callable[[], torch.Tensor]) -> float:
    """NaN in a rehearsal."""
    return device.time(device.capture(lambda: [work()]).launch).median_ms or math.nan


def memory_gb_per_s(device: Device) -> float:
    """Bytes read plus bytes written, by a copy far larger than any cache."""
    source = torch.randn(2**16 if device.is_rehearsal else 2**28, device=device.name)
    copy = torch.empty_like(source)
    return 2 * source.nbytes / time_ms(device, lambda: copy.copy_(source)) / 1e6


def matmul_tflops(device: Device, dtype: torch.dtype, *, tf32: bool = False) -> float:
    """On random operands: zeros draw less power, and so run faster than real data."""
    torch.backends.cuda.matmul.allow_tf32 = tf32
    size = 64 if device.is_rehearsal else 8192
    lhs, rhs = torch.randn(2, size, size, device=device.name, dtype=dtype)
    return 2 * size**3 / time_ms(device, lambda: lhs @ rhs.T) / 1e9


def chain_us(device: Device, kernels: int) -> float:
    """The time of a graph of kernels that do next to nothing, each waiting for the one before."""
    counter = torch.zeros(1, device=device.name)

    def chain() -> torch.Tensor:
        for _ in range(kernels):
            counter.add_(1)
        return counter

    return 1000 * time_ms(device, chain)


def measure(device: Device) -> Record:
    one_node_us = chain_us(device, 1)
    figures = {
        "one_node_graph_us": one_node_us,
        "graph_node_us": (chain_us(device, 1001) - one_node_us) / 1000,
        "memory_gb_per_s": memory_gb_per_s(device),
        "f16_tflops": matmul_tflops(device, torch.float16),
        "bf16_tflops": matmul_tflops(device, torch.bfloat16),
        "tf32_tflops": matmul_tflops(device, torch.float32, tf32=True),
        "f32_tflops": matmul_tflops(device, torch.float32),
    }
    return {name: None if math.isnan(figure) else figure for name, figure in figures.items()}
