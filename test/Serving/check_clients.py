"""Serves MiniLM from its ONNX file to the real tritonclient and perf_analyzer.

The arguments are the command that runs perf_analyzer. ONNX Runtime gives the right outputs.
"""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from harness import Server, add_model
from huggingface_hub import hf_hub_download
from test_support import Client

CONFIG = """
max_batch_size: 8
parameters {
  key: "weft_compile"
  value { string_value: "--dim sequence_length=32,128 --pad sequence_length" }
}
"""
OUTPUT, TOLERANCE = "last_hidden_state", 1e-4


def draw_inputs(seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    shape = random.integers(1, 4), random.integers(1, 129)
    mask = np.arange(shape[1]) < random.integers(1, shape[1] + 1, (shape[0], 1))
    return {
        "input_ids": random.integers(0, 30522, shape),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def compare(reference: Any, inputs: dict[str, np.ndarray], found: np.ndarray) -> float:
    [expected] = reference.run([OUTPUT], inputs)
    assert found.shape == expected.shape
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def check_tritonclient(server: Server, reference: Any) -> bool:
    def measure_error(protocol: str, seed: int) -> float:
        inputs = draw_inputs(seed)
        outputs = Client(server, protocol).infer("minilm", inputs, [OUTPUT])
        return compare(reference, inputs, outputs[OUTPUT])

    passed = True
    with ThreadPoolExecutor(8) as pool:
        for protocol in ("http", "json", "grpc"):
            error = np.max(list(pool.map(measure_error, [protocol] * 40, range(40))))
            print(f"tritonclient, {protocol}: 40 requests of mixed shapes within {error:.1e}")
            passed &= bool(error < TOLERANCE)
    return passed


def write_data(path: Path, **sections: dict[str, np.ndarray]) -> str:
    """Returns perf_analyzer's flag for the file."""

    def describe(array: np.ndarray) -> dict[str, object]:
        return {"content": array.ravel().tolist(), "shape": array.shape[1:]}

    data = {
        key: [{n: describe(a) for n, a in tensors.items()}] for key, tensors in sections.items()
    }
    path.write_text(json.dumps(data))
    return f"--input-data={path}"


def check_perf_analyzer(server: Server, reference: Any, command: list[str], scratch: Path) -> bool:
    """It checks only outputs of a fixed shape, and bit for bit. So for that it has the model of one
    length, and the server's own outputs once ONNX Runtime has agreed with them."""
    inputs = {name: np.resize(array, (1, 16)) for name, array in draw_inputs(0).items()}
    outputs = Client(server, "http").infer("fixed", inputs, [OUTPUT])
    passed = compare(reference, inputs, outputs[OUTPUT]) < TOLERANCE
    plain = ["-m", "minilm", write_data(scratch / "plain.json", data=inputs)]
    right = [
        "-m",
        "fixed",
        write_data(scratch / "right.json", data=inputs, validation_data=outputs),
    ]
    outputs[OUTPUT] = outputs[OUTPUT] + 1
    wrong = [
        "-m",
        "fixed",
        write_data(scratch / "wrong.json", data=inputs, validation_data=outputs),
    ]

    def analyze(*flags: str) -> subprocess.CompletedProcess[str]:
        timing = ["--measurement-interval=1000", "--stability-percentage=50"]
        return subprocess.run([*command, *timing, *flags], capture_output=True, text=True)

    http, grpc = ["-u", server.http], ["-i", "grpc", "-u", server.grpc]
    for name, flags in {
        "HTTP, checking outputs": [*http, *right],
        "gRPC, checking outputs": [*grpc, *right],
        "HTTP, 8 at once": [*http, *plain, "--concurrency-range=8"],
        "gRPC, batches of 4": [*grpc, *plain, "-b", "4"],
        "gRPC, a stream": [*grpc, *plain, "--streaming", "--concurrency-range=8"],
    }.items():
        result = analyze(*flags)
        summary = re.search(r"throughput: .*", result.stdout)
        is_right = result.returncode == 0 and summary is not None and not result.stderr
        print(f"perf_analyzer, {name}: {summary[0] if summary and is_right else result}")
        passed &= is_right
    control = analyze(*http, *wrong)
    print(f"perf_analyzer, given wrong outputs to expect: {control.stderr.strip()}")
    return passed and control.returncode != 0


def main() -> int:
    revision = "751bff37182d3f1213fa05d7196b954e230abad9"
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", revision=revision))
    reference = onnxruntime.InferenceSession(model)
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch) / "models"
        add_model(repository, "minilm", model, CONFIG)
        add_model(
            repository, "fixed", model, 'max_batch_size: 1 input {name: "input_ids" dims: 16}'
        )
        with Server(repository, "--device=cpu") as server:
            passed = check_tritonclient(server, reference)
            passed &= check_perf_analyzer(server, reference, sys.argv[1:], Path(scratch))
            failures = server.read_metric("nv_inference_request_failure")
            rows = server.read_metric("nv_inference_count")
            batches = server.read_metric("nv_inference_exec_count")
            print(f"{rows:.0f} rows in {batches:.0f} batches, and {failures:.0f} failures")
    return 0 if passed and failures == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
