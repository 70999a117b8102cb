"""Runs an entrant by the race's rules: whole runs are timed, and the last one's outputs checked."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from jobs import Record
from limits import MAX_ERROR
from onnx_layout import read_tensors, relative_error

from .device import Device, Entry
from .runtime import enter_bundle


class WrongOutputError(Exception):
    pass


def run(
    device: Device,
    entrant: AbstractContextManager[Entry],
    expected: Sequence[np.ndarray],
    precision: str,
) -> Record:
    with entrant as entry:
        # Only the runs that are timed can put the right values back.
        for output in entry.outputs:
            output.fill_(torch.nan)
        timing = device.time(entry.launch)
    error = relative_error([output.cpu().numpy() for output in entry.outputs], expected)
    if error > (most := MAX_ERROR[precision]):
        raise WrongOutputError(f"the relative error is {error:.1e}, and the limit {most:.0e}")
    return asdict(timing) | {"error": error, "note": entry.note}


class Ports:
    """An exported model's inputs on the device, room there for its outputs, and their values."""

    def __init__(self, device: Device, folder: Path) -> None:
        inputs, outputs = (read_tensors(folder / "data", kind) for kind in ("input", "output"))
        self.inputs = {name: torch.tensor(x, device=device.name) for name, x in inputs.items()}
        self.outputs = {
            name: torch.empty(x.shape, device=device.name) for name, x in outputs.items()
        }
        self.expected = list(outputs.values())


def run_weft(device: Device, bundle: Path, precision: str, folder: Path) -> Record:
    ports = Ports(device, folder)
    entrant = enter_bundle(device, bundle, ports.inputs, ports.outputs)
    return run(device, entrant, ports.expected, precision)
