"""The Open Inference Protocol, as tritonclient and hand-written requests speak it."""

import json
import queue
import struct

import grpc
import numpy as np
from test_support import TWICE, Client, ServerTest, draw_rows, expect_rows
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

# The names in types.onnxtxt. Each output is its input.
TYPES = {"bool": "BOOL", "bf16": "BF16"} | {
    f"{short}{bits}": f"{long}{bits}"
    for short, long in {"i": "INT", "u": "UINT", "f": "FP"}.items()
    for bits in (8, 16, 32, 64)
    if (short, bits) != ("f", 8)
}


def get_extremes(datatype):
    if datatype == "BOOL":
        return [True, False]
    if "INT" not in datatype:
        return [-1.5, 0.15625]
    limits = np.iinfo(triton_to_np_dtype(datatype))
    return [int(limits.min), int(limits.max)]


def write_types(**changed):
    inputs = [
        {"name": f"in_{name}", "datatype": datatype, "shape": [2]}
        | {"data": changed.get(name, get_extremes(datatype))}
        for name, datatype in TYPES.items()
    ]
    return {"inputs": inputs}


def spoil(**fields):
    return {"inputs": [TWICE["inputs"][0] | fields]}


class ProtocolTest(ServerTest):
    def setUp(self):
        super().setUp()
        for bundle in ("rows", "twice", "types"):
            self.add(bundle)
        self.serve("--device=cpu", "--policy=greedy")

    def test_listens_on_loopback(self):
        for address in (self.server.http, self.server.grpc, self.server.metrics):
            self.assertRegex(address, r"^127\.0\.0\.1:")

    def test_describes_itself_and_its_models(self):
        for protocol, options in {"http": {}, "grpc": {"as_json": True}}.items():
            triton = Client(self.server, protocol).triton
            self.assertTrue(triton.is_server_live() and triton.is_server_ready())
            self.assertTrue(triton.is_model_ready("rows") and triton.is_model_ready("rows", "1"))
            self.assertFalse(triton.is_model_ready("rows", "2") or triton.is_model_ready("absent"))
            self.assertIn("statistics", triton.get_server_metadata(**options)["extensions"])
            port = triton.get_model_metadata("twice", **options)["inputs"][0]
            self.assertEqual((port["datatype"], list(map(int, port["shape"]))), ("FP32", [-1, 4]))
            config = triton.get_model_config("twice", **options)
            config = config.get("config", config)
            self.assertEqual(config["max_batch_size"], 8)
            self.assertEqual(list(map(int, config["output"][0]["dims"])), [4])
            self.assertEqual(config["input"][0]["data_type"], "TYPE_FP32")
            with self.assertRaisesRegex(InferenceServerException, "no model 'absent'"):
                triton.get_model_metadata("absent")

    def test_counts_each_request_in_statistics_and_metrics(self):
        for protocol in ("http", "json", "grpc"):
            Client(self.server, protocol).check_rows(draw_rows(self.random, 3, 7))
        self.call("/models/rows/infer", "{")
        [stats] = self.call("/models/rows/stats")[1]["model_stats"]
        self.assertEqual((stats["inference_count"], stats["execution_count"]), (9, 3))
        self.assertEqual([batch["batch_size"] for batch in stats["batch_stats"]], [3])
        parts = stats["inference_stats"]
        self.assertEqual((parts.pop("fail")["count"], parts["success"]["count"]), (1, 3))
        for name in ("cache_hit", "cache_miss"):
            self.assertEqual(parts.pop(name), {"count": 0, "ns": 0})
        whole = parts.pop("success")["ns"]
        self.assertAlmostEqual(sum(part["ns"] for part in parts.values()), whole, delta=10)
        self.assertGreater(min(part["ns"] for part in parts.values()), 0)
        over_grpc = Client(self.server, "grpc").triton.get_inference_statistics("rows")
        self.assertEqual(over_grpc.model_stats[0].inference_stats.success.ns, whole)
        counts = {"request_success": 3, "request_failure": 1, "count": 9, "exec_count": 3}
        for name, count in counts.items():
            found = self.server.read_metric(f"nv_inference_{name}", model="rows", version=1)
            self.assertEqual(found, count, name)

    def test_carries_every_type(self):
        status, reply = self.call("/models/types/infer", write_types())
        self.assertEqual(status, 200, reply)
        found = {output["name"]: output["data"] for output in reply["outputs"]}
        self.assertEqual(found, {f"out_{name}": get_extremes(TYPES[name]) for name in TYPES})
        wrong = {"i8": 128, "u64": -1, "i32": 1.5, "f16": 1e6, "f32": "1", "bool": 2, "u8": True}
        for name, value in wrong.items():
            answer = self.call("/models/types/infer", write_types(**{name: [0, value]}))
            self.assert_refused(answer, 400, f"{json.dumps(value)} does not fit {TYPES[name]}")

    def test_takes_nested_data_and_returns_the_id(self):
        request = spoil(shape=[2, 4], data=[[1, 2, 3, 4], [5, 6, 7, 3e38]]) | {"id": 'é"\\\n'}
        reply = self.call("/models/twice/versions/1/infer", request)[1]
        self.assertEqual(reply["outputs"][0]["data"], [2, 4, 6, 8, 10, 12, 14, float("inf")])
        self.assertEqual((reply["id"], reply["model_version"]), (request["id"], "1"))

    def test_takes_a_chunked_body_and_a_large_one(self):
        text = json.dumps(TWICE).encode()
        self.assertEqual(self.call("/models/twice/infer", iter([text[:9], text[9:]]))[0], 200)
        reply = self.call("/models/twice/infer", TWICE | {"id": "x" * 500_000})[1]
        self.assertEqual(len(reply["id"]), 500_000)

    def test_says_what_is_wrong_with_a_request(self):
        for body, message in [
            ("", "has no body"),
            ("[" * 100_000, "not JSON"),
            ("[]", "the request must be an object"),
            ({}, 'lacks "inputs"'),
            (TWICE | {"id": 7}, '"id" must be a string'),
            (spoil(datatype="BYTES"), "'BYTES' is not one of"),
            (spoil(shape=[1, 4.5]), "must be a whole number"),
            (spoil(shape=[2**62, 4]), "no tensor can have"),
            (spoil(data=[1, 2, 3]), "has 3 values"),
            (spoil(data=[[1, 2], [3, 4]]), "has 2 values"),
            (spoil(data=[[[1, 2, 3, 4]]]), "not nested as"),
            (spoil(data=None), 'either "data" or'),
            (spoil(data=None, parameters={"binary_data_size": 16}), "only 0 bytes are left"),
            (spoil(parameters={"shared_memory_region": "r"}), "does not have"),
            (TWICE | {"outputs": [{"name": "y", "parameters": {"classification": 1}}]}, "not have"),
        ]:
            self.assert_refused(self.call("/models/twice/infer", body), 400, message)
        text = json.dumps(TWICE)
        for length, message in {"9999": "a count", "-1": "a count", len(text): "no input"}.items():
            headers = {"Inference-Header-Content-Length": str(length)}
            self.assert_refused(self.call("/models/twice/infer", text + "!", headers), 400, message)
        zipped = {"Content-Encoding": "gzip"}
        self.assert_refused(self.call("/models/twice/infer", "", zipped), 415, "uncompressed")
        self.assert_refused(self.call("/models/twice/infer"), 405, "takes POST")
        self.assert_refused(self.call("/models/%FF/infer", TWICE), 404, "no model")
        self.assert_refused(self.call("/models"), 404, "no path")
        self.check_twice()

    def test_takes_typed_contents_over_grpc(self):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(self.server.grpc))
        request = service_pb2.ModelInferRequest(model_name="twice")
        request.inputs.add(name="x", datatype="FP32", shape=[1, 4])
        request.inputs[0].contents.fp32_contents.extend([1, 2, 3, 4])
        self.assertEqual(
            stub.ModelInfer(request).raw_output_contents, [struct.pack("4f", 2, 4, 6, 8)]
        )
        request.raw_input_contents.append(bytes(16))
        with self.assertRaises(grpc.RpcError) as caught:
            stub.ModelInfer(request)
        self.assertEqual(caught.exception.code(), grpc.StatusCode.INVALID_ARGUMENT)

    def test_streams_over_grpc_past_a_failure(self):
        client, answers = Client(self.server, "grpc"), queue.Queue()
        sent = [draw_rows(self.random, 1 + index % 8, 1 + index % 16) for index in range(100)]
        client.triton.start_stream(lambda result, error: answers.put((result, error)))
        client.triton.async_stream_infer("absent", [])
        for index, inputs in enumerate(sent):
            client.triton.async_stream_infer("rows", client.pack(inputs), request_id=str(index))
        client.triton.stop_stream()
        self.assertIn("no model 'absent'", str(answers.get()[1]))
        results = {int(result.get_response().id): result for result, _ in answers.queue}
        self.assertEqual(len(results), len(sent))
        for index, result in results.items():
            np.testing.assert_equal(result.as_numpy("total"), expect_rows(sent[index])["total"])
