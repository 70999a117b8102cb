"""Pretrained models from Hugging Face, each with an input of the kind that it was trained on."""

from collections.abc import Callable

import numpy as np
import torch
import transformers
from PIL import Image
from seeded import Network
from sklearn.datasets import load_sample_image
from torch import Tensor, nn

TEXT = (
    "On a loom, the warp threads are held still under tension while the weft is drawn over and "
    "under them, row after row, until separate strands have become one piece of cloth that is "
    "stronger than any of them."
)
TOKENS = 64
SAMPLES_PER_SECOND = 16_000


class Outputs(nn.Module):
    """Calls a model of transformers with named inputs, and picks fields of its result."""

    def __init__(self, model: nn.Module, inputs: list[str], fields: list[str], **options: bool):
        super().__init__()
        self.model, self.inputs, self.fields, self.options = model, inputs, fields, options

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)), **self.options)
        return tuple(result[field] for field in self.fields)


def wrap(
    model: nn.Module, inputs: dict[str, Tensor], fields: list[str], **options: bool
) -> Network:
    return Network(Outputs(model, list(inputs), fields, **options).eval(), inputs, fields)


def tokenize(repository: str, text: str = TEXT) -> dict[str, Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(text, padding="max_length", max_length=TOKENS, return_tensors="pt"))


def photograph(repository: str, name: str, **options: object) -> dict[str, Tensor]:
    processor = transformers.AutoImageProcessor.from_pretrained(repository, **options)
    image = Image.fromarray(load_sample_image(name))
    return {"pixel_values": processor(image, return_tensors="pt")["pixel_values"]}


def vowels(repository: str) -> dict[str, Tensor]:
    """Two seconds of a synthetic voice, whose pitch falls and whose formant moves."""
    time = np.arange(2 * SAMPLES_PER_SECOND) / SAMPLES_PER_SECOND
    pitch, formant = 140 - 15 * time, 800 + 500 * np.sin(5 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLES_PER_SECOND
    sound = sum(np.sin(k * phase) / (1 + ((k * pitch - formant) / 150) ** 2) for k in range(1, 30))
    sound = 0.1 * sound * np.sin(4 * time) ** 2 + np.random.default_rng(0).normal(
        0, 1e-3, time.size
    )
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    return dict(extractor(sound, sampling_rate=SAMPLES_PER_SECOND, return_tensors="pt"))


def bert() -> Network:
    repository = "google-bert/bert-base-uncased"
    model = transformers.AutoModel.from_pretrained(repository)
    return wrap(model, tokenize(repository), ["last_hidden_state", "pooler_output"])


def gpt2_prompt() -> Network:
    repository = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(repository)
    return wrap(model, tokenize(repository), ["logits"], use_cache=False)


class Step(nn.Module):
    """Takes one token and the keys and values before it, and gives those with the token's own."""

    def __init__(self, model: nn.Module):
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, at: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = self.model(ids, attention_mask=mask, position_ids=at, past_key_values=cache)
        return result.logits, *flatten(cache)


def flatten(cache: transformers.Cache) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def gpt2_step() -> Network:
    """The cache has a fixed size. The mask hides the part that the prompt does not fill."""
    repository = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(repository).eval()
    prompt = tokenize(repository)
    with torch.no_grad():
        result = model(**prompt)
    length = prompt["attention_mask"].sum(1, keepdim=True)
    past = flatten(result.past_key_values)
    names = [f"{layer}.{kind}" for layer in range(len(past) // 2) for kind in ("key", "value")]
    inputs = {
        "input_ids": result.logits[:, length.item() - 1].argmax(-1, keepdim=True),
        "attention_mask": nn.functional.pad(prompt["attention_mask"], (0, 1), value=1),
        "position_ids": length,
        **{f"past.{name}": tensor for name, tensor in zip(names, past, strict=True)},
    }
    return Network(Step(model).eval(), inputs, ["logits", *(f"present.{name}" for name in names)])


def t5() -> Network:
    repository = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        repository, attn_implementation="eager"
    )
    inputs = tokenize(repository, f"translate English to German: {TEXT}")
    answer = tokenize(repository, "Auf einem Webstuhl werden die Kettfäden unter Spannung gehalten")
    inputs["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(answer["input_ids"])[
        :, :16
    ]
    return wrap(model, inputs, ["logits", "encoder_last_hidden_state"], use_cache=False)


def vit() -> Network:
    repository = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return wrap(model, photograph(repository, "flower.jpg"), ["logits"])


def dinov2() -> Network:
    repository = "facebook/dinov2-small"
    model = transformers.AutoModel.from_pretrained(repository)
    return wrap(model, photograph(repository, "flower.jpg"), ["last_hidden_state"])


def detr() -> Network:
    repository = "facebook/detr-resnet-50"
    model = transformers.AutoModelForObjectDetection.from_pretrained(repository)
    image = photograph(repository, "china.jpg", do_resize=False)
    return wrap(model, image, ["logits", "pred_boxes"])


def whisper_encoder() -> Network:
    repository = "openai/whisper-tiny"
    model = transformers.AutoModel.from_pretrained(repository)
    return wrap(model.encoder, vowels(repository), ["last_hidden_state"])


def wav2vec2() -> Network:
    repository = "facebook/wav2vec2-base-960h"
    model = transformers.AutoModelForCTC.from_pretrained(repository)
    return wrap(model, vowels(repository), ["logits"])


NETWORKS: dict[str, Callable[[], Network]] = {
    "bert-base-uncased": bert,
    "distilgpt2-prompt": gpt2_prompt,
    "distilgpt2-step": gpt2_step,
    "t5-small": t5,
    "vit-base": vit,
    "dinov2-small": dinov2,
    "detr-resnet-50": detr,
    "whisper-tiny-encoder": whisper_encoder,
    "wav2vec2-base": wav2vec2,
}
