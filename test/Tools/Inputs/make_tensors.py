"""Writes this folder's tensors with NumPy and ONNX, so that tests read what users would save."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

HERE = Path(__file__).parent


def save_data(folder: str, inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray]) -> None:
    (HERE / folder).mkdir(exist_ok=True)
    for kind, tensors in (("input", inputs), ("output", outputs)):
        for index, (name, value) in enumerate(tensors.items()):
            path = HERE / folder / f"{kind}_{index}.pb"
            onnx.save_tensor(numpy_helper.from_array(value, name), path)


def save_model_with_external_data() -> None:
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "shift (float[3] x) => (float[3] y) { y = Add(x, w) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.arange(3, dtype=np.float32), "w"))
    (HERE / "external.data").unlink(missing_ok=True)
    onnx.save_model(
        model,
        HERE / "external.onnx",
        save_as_external_data=True,
        location="external.data",
        size_threshold=0,
    )
    x = np.full(3, 5, np.float32)
    save_data("shifted", {"x": x}, {"y": x + np.arange(3, dtype=np.float32)})


def main() -> None:
    save_model_with_external_data()
    x = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
    ids = np.array([2, 0], np.int64)
    y = x + np.array([10, 20, 30], np.float32)
    picked = np.array([7, 200, 255], np.uint8)[ids]
    arrays = {"x": x, "ids": ids, "y": y, "picked": picked}
    arrays["x-fortran-big-endian"] = np.asfortranarray(x.astype(">f4"))
    arrays["x-float64"] = x.astype(np.float64)
    arrays["x-transposed"] = x.T
    arrays["ids-out-of-range"] = np.array([0, 3], np.int64)
    arrays["shape"] = np.array([3, 2, 1], np.int64)
    arrays["strings"] = np.array(["a", "b"])
    for name, array in arrays.items():
        np.save(HERE / f"{name}.npy", array)
    with (HERE / "x-version-3.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))

    inputs = {"x": x, "ids": ids}
    save_data("right", inputs, {"y": y, "picked": picked})
    off = np.array([0, 1, 0], np.float32)
    save_data("wrong", inputs, {"y": y + off, "picked": np.array([255, 8], np.uint8)})


if __name__ == "__main__":
    main()
