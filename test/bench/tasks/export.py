"""Saves a network as ONNX, with its inputs, its expected outputs and its operators' shapes."""

from pathlib import Path

import torch
from jobs import Record
from onnx_layout import write_tensors

from .device import Device
from .operators import Recorder, save_operators


def export(device: Device, name: str, batch: int, folder: Path) -> Record:
    """Expected values are PyTorch's, in fp32 on the CPU, where no tf32 can round them."""
    # The other tasks need not wait for torchvision to load.
    from .network import Network

    network = Network(name, batch, small=device.is_rehearsal)
    network.unfuse_attention()
    inputs, output_names = network.seeded.inputs, network.seeded.output_names
    with Recorder() as recorder:
        outputs = dict(zip(output_names, network(*inputs.values()), strict=True))
    for kind, tensors in {"input": inputs, "output": outputs}.items():
        write_tensors(folder / "data", kind, {name: x.numpy() for name, x in tensors.items()})
    save_operators(recorder.operators, folder)
    # This exporter takes seconds where the newer one takes minutes.
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=output_names,
        opset_version=17,
        dynamo=False,
    )
    return {}
