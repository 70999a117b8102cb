"""The race's peers, each set up as someone who wanted the lowest latency from it would."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import onnx
import torch
from jobs import Record

from . import race
from .device import DTYPES, Device, Entry

TARGETS = {(8, 0): "sm_80", (8, 6): "sm_86", (8, 9): "sm_89", (9, 0): "sm_90"}


@dataclass(frozen=True)
class Heat:
    """One model, as a peer is given it."""

    device: Device
    name: str
    batch: int
    precision: str
    folder: Path
    ports: race.Ports

    def build_module(self) -> torch.nn.Module:
        # The peers that read ONNX need not wait for torchvision to load.
        from .network import Network

        network = Network(self.name, self.batch, small=self.device.is_rehearsal)
        dtype = DTYPES[self.precision]
        return network.to(self.device.name, dtype, memory_format=torch.channels_last)

    @property
    def onnx_path(self) -> Path:
        """The graph that Weft compiles."""
        return self.folder / "model.onnx"

    def narrow(self, model: onnx.ModelProto) -> bytes:
        """TensorRT and ONNX Runtime take their precision from a graph's types."""
        if self.precision == "f16":
            from onnxruntime.transformers.float16 import convert_float_to_float16

            model = convert_float_to_float16(model, keep_io_types=True)
        return model.SerializeToString()


@contextmanager
def pytorch_cuda_graph(heat: Heat) -> Iterator[Entry]:
    module = heat.build_module()
    yield heat.device.capture(lambda: module(*heat.ports.inputs.values()))


@contextmanager
def torch_compile(heat: Heat) -> Iterator[Entry]:
    """The CUDA graph is the kit's: `max-autotune`'s own would copy the inputs in every run."""
    from torch._inductor import config

    # The weights become constants, so that batch norms fold into their convolutions.
    config.freezing = True
    if heat.device.is_rehearsal:
        # Dynamo traces the model. Generating code for the CPU would take minutes, and show nothing.
        module = torch.compile(heat.build_module(), backend="eager", dynamic=False)
    else:
        module = torch.compile(
            heat.build_module(), mode="max-autotune-no-cudagraphs", dynamic=False
        )
    yield heat.device.capture(lambda: module(*heat.ports.inputs.values()))


@contextmanager
def tensorrt(heat: Heat) -> Iterator[Entry]:
    import tensorrt as trt

    logger = trt.Logger(trt.Logger.WARNING)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(heat.narrow(onnx.load(heat.onnx_path))):
        errors = (str(parser.get_error(index)) for index in range(parser.num_errors))
        raise RuntimeError(f"TensorRT refused the model: {'; '.join(errors)}")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise RuntimeError("TensorRT could not build an engine")

    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(plan)
    context = engine.create_execution_context()
    for name, tensor in (heat.ports.inputs | heat.ports.outputs).items():
        if not context.set_tensor_address(name, tensor.data_ptr()):
            raise RuntimeError(f"TensorRT could not bind '{name}'")

    def work() -> list[torch.Tensor]:
        if not context.execute_async_v3(heat.device.stream):
            raise RuntimeError("TensorRT could not enqueue a run")
        return list(heat.ports.outputs.values())

    yield replace(heat.device.capture(work), note=f"version {trt.__version__}")


def fold_constants(path: Path) -> onnx.ModelProto:
    """ONNX Runtime folds on the CPU, where it lacks some operators in f16. So this comes first."""
    import onnxruntime as ort

    with tempfile.NamedTemporaryFile(suffix=".onnx") as folded:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = folded.name
        # The session that is raced does this fusion. Run twice, it reuses its own tensors' names.
        later = ["MatMulAddFusion"]
        ort.InferenceSession(path, options, ["CPUExecutionProvider"], disabled_optimizers=later)
        return onnx.load(folded.name)


@contextmanager
def onnxruntime_cuda(heat: Heat) -> Iterator[Entry]:
    """It captures its own CUDA graph, during the first runs."""
    import onnxruntime as ort
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail

    model, note = heat.narrow(fold_constants(heat.onnx_path)), f"version {ort.__version__}"
    provider = get_provider(heat.device)

    def open_session(*, as_graph: bool) -> ort.InferenceSession:
        options = {
            "user_compute_stream": str(heat.device.stream),
            "enable_cuda_graph": str(int(as_graph)),
            "prefer_nhwc": "1",
            "use_tf32": "0",
        }
        chosen = (provider, {} if heat.device.is_rehearsal else options)
        return ort.InferenceSession(model, providers=[chosen], enable_fallback=False)

    try:
        session = open_session(as_graph=True)
    except Fail:
        # It refuses to capture a model of which it runs some part on the CPU.
        session = open_session(as_graph=False)
        note += ", without a CUDA graph"
    if provider not in session.get_providers():
        raise RuntimeError(f"ONNX Runtime could not load its {provider}")

    binding = session.io_binding()
    ports = {binding.bind_input: heat.ports.inputs, binding.bind_output: heat.ports.outputs}
    for bind, tensors in ports.items():
        for name, tensor in tensors.items():
            element_type = tensor.new_empty(0, device="cpu").numpy().dtype
            bind(name, heat.device.name, 0, element_type, tuple(tensor.shape), tensor.data_ptr())
    options = ort.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    outputs = list(heat.ports.outputs.values())
    yield Entry(lambda: session.run_with_iobinding(binding, options), outputs, note)


PEERS = {
    peer.__name__: peer for peer in (pytorch_cuda_graph, torch_compile, tensorrt, onnxruntime_cuda)
}


def run_peer(
    device: Device, peer: str, name: str, batch: int, precision: str, folder: Path
) -> Record:
    ports = race.Ports(device, folder)
    entrant = PEERS[peer](Heat(device, name, batch, precision, folder, ports))
    return race.run(device, entrant, ports.expected, precision)


def get_provider(device: Device) -> str:
    return "CPUExecutionProvider" if device.is_rehearsal else "CUDAExecutionProvider"


def find_absent(device: Device) -> dict[str, str]:
    """The peers that cannot be raced here, each with the reason."""
    absent = {}
    if not find_spec("tensorrt"):
        absent["tensorrt"] = "not installed"
    elif device.is_rehearsal:
        absent["tensorrt"] = "needs a GPU"
    if not find_spec("onnxruntime"):
        needs = {"tensorrt": "needs onnxruntime, to narrow models to f16"}
        return needs | absent | {"onnxruntime_cuda": "not installed"}

    import onnxruntime as ort

    if get_provider(device) not in ort.get_available_providers():
        absent["onnxruntime_cuda"] = "not installed"
    return absent


def describe(device: Device) -> Record:
    if device.is_rehearsal:
        card, target = "emulator", "sm_90"
    else:
        card = torch.cuda.get_device_name()
        target = TARGETS.get(torch.cuda.get_device_capability(), "portable")
    absent = find_absent(device)
    return {"card": card, "target": target, "torch": torch.__version__, "absent": absent}
