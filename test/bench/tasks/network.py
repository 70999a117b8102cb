"""One of seeded.py's networks, with the interface that every entrant is held to."""

import seeded
import torch
from torch import nn


class Network(nn.Module):
    """Like a bundle, it takes and gives dense f32 tensors, whatever type its weights are in."""

    def __init__(self, name: str, batch: int, *, small: bool) -> None:
        super().__init__()
        self.seeded = seeded.build(name, batch, small=small)
        self.body = self.seeded.module
        self.eval()

    def unfuse_attention(self) -> None:
        """Plain products and a softmax export as the graphs that models are published with."""
        if isinstance(self.body, seeded.Encoder):
            self.body.bert.set_attn_implementation("eager")

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        dtype = next(self.parameters()).dtype
        if isinstance(self.body, seeded.Encoder):
            # The mask is made additive here, as in MiniLM's published graph. transformers would
            # inspect it on the host, which neither an exported graph nor a CUDA graph can hold.
            ids, mask, types = inputs
            bias = (1 - mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min
            outputs = self.body(ids, bias, types)
        else:
            outputs = self.body(*(x.to(dtype) for x in inputs))
        return tuple(output.float() for output in flatten(outputs))


def flatten(outputs: torch.Tensor | tuple) -> list[torch.Tensor]:
    if isinstance(outputs, torch.Tensor):
        return [outputs]
    return [tensor for output in outputs for tensor in flatten(output)]
