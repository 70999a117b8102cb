"""What the tests share: a scratch repository, and requests for rows.onnxtxt and twice.onnxtxt."""

import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http
from harness import BUNDLES, Server, add_model, call, wait_for
from tritonclient.utils import np_to_triton_dtype

TWICE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}]}
# A lone request stays in the queue.
WAITING = ["--policy=fixed", "--max-delay-ms=inf"]


class Client:
    """tritonclient, by one of "http", "json" and "grpc". It serves only the thread that made it."""

    def __init__(self, server, protocol):
        self.module = tritonclient.grpc if protocol == "grpc" else tritonclient.http
        self.triton = self.module.InferenceServerClient(
            server.grpc if protocol == "grpc" else server.http
        )
        self.options = {"binary_data": False} if protocol == "json" else {}

    def pack(self, inputs):
        return [
            self.module.InferInput(
                name, list(array.shape), np_to_triton_dtype(array.dtype)
            ).set_data_from_numpy(array, **self.options)
            for name, array in inputs.items()
        ]

    def infer(self, model, inputs, outputs, **options):
        wanted = [self.module.InferRequestedOutput(name, **self.options) for name in outputs]
        result = self.triton.infer(model, self.pack(inputs), outputs=wanted, **options)
        return {name: result.as_numpy(name) for name in outputs}

    def check_rows(self, inputs, model="rows"):
        expected = expect_rows(inputs)
        for name, found in self.infer(model, inputs, expected).items():
            if found.shape != expected[name].shape or (found != expected[name]).any():
                raise AssertionError(f"{name} is {found}, not {expected[name]}")


def draw_rows(random, rows=1, length=4):
    return {
        "values": random.integers(0, 100_000, (rows, length)).astype(np.float32),
        "hidden": random.integers(0, 2, (rows, length)).astype(np.float32),
        "ids": random.integers(0, 4, rows),
    }


def expect_rows(inputs):
    return {
        "shifted": inputs["values"] + 10 * (inputs["ids"][:, None] + 1),
        "total": (inputs["values"] * (1 - inputs["hidden"])).sum(1),
    }


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.repository = self.scratch / "repository"
        self.repository.mkdir()
        self.random = np.random.default_rng(0)
        self.pool = self.enterContext(ThreadPoolExecutor(32))

    def add(self, bundle, config="", name=None, version=1):
        file = BUNDLES / f"{bundle}.weft"
        return add_model(self.repository, name or bundle, file, config, version)

    def add_text(self, name, graph, config=""):
        file = self.scratch / "model.onnxtxt"
        file.write_text(f'<ir_version: 8, opset_import: ["" : 17]> g {graph}')
        return add_model(self.repository, name, file, config)

    def serve(self, *flags, **environment):
        self.server = self.enterContext(Server(self.repository, *flags, **environment))
        return self.server

    def call(self, path, body=None, headers=None):
        return call(self.server.http, "/v2" + path, body, headers)

    def check_twice(self, model="twice"):
        status, reply = self.call(f"/models/{model}/infer", TWICE)
        self.assertEqual(status, 200, reply)
        self.assertEqual(reply["outputs"][0]["data"], [2, 4, 6, 8])
        return reply

    def check_rows_later(self, inputs, protocol="http"):
        return self.pool.submit(lambda: Client(self.server, protocol).check_rows(inputs))

    def wait_until_queued(self, count):
        name = "nv_inference_pending_request_count"
        wait_for(lambda: self.server.read_metric(name) == count, f"{count} in the queue")

    def assert_refused(self, answer, status, message):
        self.assertEqual(answer[0], status, answer)
        self.assertIn(message, answer[1]["error"])
