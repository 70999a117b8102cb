"""Whatever goes wrong for one request, or one device, leaves the others their answers."""

import http.client
import itertools
import json
import queue
import signal
import socket
import time

import grpc
import numpy as np
from harness import BUNDLES, Server, start_load, wait_for
from test_support import TWICE, WAITING, Client, ServerTest, draw_rows
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

BODY = json.dumps(TWICE).encode()


def write_head(length=None, more=""):
    length = len(BODY) if length is None else length
    return (
        f"POST /v2/models/twice/infer HTTP/1.1\r\nContent-Length: {length}\r\n{more}\r\n".encode()
    )


def read_reply(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, json.load(reply)


class FaultTest(ServerTest):
    def send(self, data):
        host, port = self.server.http.split(":")
        connection = self.enterContext(socket.create_connection((host, port), timeout=120))
        connection.sendall(data)
        return connection

    def test_a_rejected_request_fails_alone(self):
        self.add("rows")
        for device in ("cpu", "emulator:1"):
            with Server(self.repository, "--device", device, *WAITING) as self.server:
                sent = [draw_rows(self.random) for _ in range(8)]
                sent[2]["ids"][0] = sent[5]["ids"][0] = 4
                requests = [
                    self.check_rows_later(inputs, ("http", "grpc")[index % 2])
                    for index, inputs in enumerate(sent)
                ]
                for index, request in enumerate(requests):
                    if index in (2, 5):
                        self.assertIn("the model rejected the inputs", str(request.exception()))
                    else:
                        request.result()

    def test_malformed_oversized_and_slow_requests_fail_alone(self):
        self.add("rows")
        self.add("twice")
        self.serve("--max-request-size=1MiB", "--transfer-timeout=1", *WAITING)
        patient = self.check_rows_later(draw_rows(self.random, 4))
        self.wait_until_queued(1)
        slow = [self.send(data) for data in (b"POST /v2", write_head() + BODY[:9]) * 20]

        self.assert_refused(read_reply(self.send(b"\x16\x03\x01 hello\r\n\r\n")), 400, "not valid")
        self.assert_refused(read_reply(self.send(write_head(-1))), 400, "not valid")
        self.assert_refused(read_reply(self.send(write_head(2**40))), 413, "1048576 bytes")
        self.assert_refused(self.call("/models/rows/infer", bytes(5 << 20)), 413, "1048576 bytes")
        self.assert_refused(self.call("", headers={"X": "x" * 50_000}), 431, "headers")
        with self.assertRaisesRegex(InferenceServerException, "RESOURCE_EXHAUSTED"):
            Client(self.server, "grpc").infer("twice", {"x": np.zeros(1 << 20, np.float32)}, [])
        for connection in slow:
            self.assert_refused(read_reply(connection), 408, "over 1 s")

        self.check_rows_later(draw_rows(self.random, 4)).result()
        patient.result()

    def test_answers_pipelined_requests_and_an_expectation(self):
        self.add("twice")
        self.serve("--policy=greedy")
        connection = self.send(write_head(more="Expect: 100-continue\r\n"))
        self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        connection.sendall(BODY + write_head(more="Connection: close\r\n") + BODY)
        self.assertEqual(connection.makefile("rb").read().count(b"[2.0,4.0,6.0,8.0]"), 2)

    def test_a_client_that_leaves_harms_no_one(self):
        self.add("twice", "max_batch_size: 2")
        self.serve(*WAITING)
        self.send(write_head() + BODY).close()
        self.wait_until_queued(1)
        self.check_twice()

    def test_bounds_the_memory_of_requests_that_are_arriving(self):
        self.add("twice")
        self.serve("--request-memory=1MiB", "--policy=greedy")
        hog = self.send(write_head(2 << 20) + bytes(900_000))
        large = TWICE | {"id": "x" * 200_000}

        def is_short_of_memory():
            return self.call("/models/twice/infer", large)[0] == 503

        # The first request may instead have been the one that found no room.
        while not is_short_of_memory():
            hog.close()
            hog = self.send(write_head(2 << 20) + bytes(900_000))
            self.check_twice()
        self.assertEqual(self.call("/health/live")[0], 200)
        hog.close()
        wait_for(lambda: not is_short_of_memory(), "the memory to come back")

    def test_cancels_a_stream_that_stops_reading(self):
        self.add("twice")
        self.serve("--transfer-timeout=0.5", "--policy=greedy")
        request = service_pb2.ModelInferRequest(model_name="twice", id="x" * (1 << 20))
        method = "/inference.GRPCInferenceService/ModelStreamInfer"
        channel = self.enterContext(grpc.insecure_channel(self.server.grpc))
        replies = channel.stream_stream(method)(itertools.repeat(request.SerializeToString()))
        wait_for(lambda: self.server.read_metric("nv_inference_request_failure") > 0, "a reply")
        self.check_twice()

        def has_stalled():
            before = self.server.read_metric("nv_inference_request_failure")
            time.sleep(0.3)
            self.assertLess(before, 100)
            return self.server.read_metric("nv_inference_request_failure") == before

        wait_for(has_stalled, "the server to stop reading")
        # The drain ends only once the stream has.
        self.server.process.terminate()
        self.assertEqual(self.server.process.wait(), 0)
        self.assertRaises(grpc.RpcError, list, replies)

    def test_cuts_off_a_frozen_client(self):
        graph = "(float[batch,1] x) => (float[batch,4000000] y) <int64[2] n = {1, 4000000}>"
        self.add_text("wide", graph + "{ y = Expand(x, n) }", "max_batch_size: 3")
        self.serve("--transfer-timeout=1", *WAITING)
        flags = ["--concurrency=1", "--warm-up=0", "--protocol"]
        for count, way in enumerate(("http", "grpc"), 1):
            load = self.enterContext(start_load(getattr(self.server, way), "wide", *flags, way))
            self.addCleanup(load.kill)
            self.wait_until_queued(count)
            load.send_signal(signal.SIGSTOP)
        # Neither reply fits in its socket, and the drain ends only once both are given up.
        self.server.process.terminate()
        self.assertEqual(self.server.process.wait(), 0)

    def test_a_watch_on_its_health_does_not_hold_up_the_drain(self):
        self.add("twice")
        self.serve()
        channel = self.enterContext(grpc.insecure_channel(self.server.grpc))
        states = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        serving, not_serving = b"\x08\x01", b"\x08\x02"
        self.assertIn(serving, states)
        self.server.process.terminate()
        self.assertEqual(next(states), not_serving)
        self.assertEqual(self.server.process.wait(), 0)

    def test_a_request_times_out_in_the_queue(self):
        self.add("twice")
        self.serve(*WAITING)
        answer = self.call("/models/twice/infer", TWICE | {"parameters": {"timeout": 1000}})
        self.assert_refused(answer, 504, "timed out")
        with self.assertRaisesRegex(InferenceServerException, "DEADLINE_EXCEEDED"):
            x = np.zeros((1, 4), np.float32)
            Client(self.server, "grpc").infer("twice", {"x": x}, [], timeout=1000)

    def test_a_failed_devices_work_moves_to_the_others(self):
        self.add("rows")
        environment = {"LD_LIBRARY_PATH": BUNDLES / "driver", "WEFT_TEST_FAULTS": self.scratch}
        self.serve("--policy=greedy", **environment)
        self.assertEqual(self.server.read_metric("weft_device_up"), 5)
        self.assertGreater(self.server.read_metric("nv_energy_consumption", device="cuda:4"), 0)
        for card in range(4):
            (self.scratch / str(card)).touch()
            while self.server.read_metric("weft_device_up") > 4 - card:
                burst = [self.check_rows_later(draw_rows(self.random, 5)) for _ in range(20)]
                for request in burst:
                    request.result()
        self.assertEqual(self.call("/health/ready")[0], 200)
        self.add("rows", version=2)
        self.server.rescan()
        self.assertIn("serving rows version 2 on cuda:4:", self.server.log)
        (self.scratch / "4").touch()
        last = self.check_rows_later(draw_rows(self.random))
        self.assertIn("every device of the model has failed", str(last.exception()))
        self.assertEqual((self.call("/health/ready")[0], self.call("/health/live")[0]), (400, 400))

    def test_sigterm_answers_all_who_wait_or_are_still_sending(self):
        self.add("rows")
        self.add("twice")
        self.serve(*WAITING)
        waiting = [self.check_rows_later(draw_rows(self.random), way) for way in ("http", "grpc")]
        streamer, answers = Client(self.server, "grpc"), queue.Queue()
        streamer.triton.start_stream(lambda result, error: answers.put(error))
        self.addCleanup(streamer.triton.stop_stream)
        streamer.triton.async_stream_infer("rows", streamer.pack(draw_rows(self.random)))
        sending, idle = self.send(write_head() + BODY[:9]), self.send(b"")
        self.wait_until_queued(3)

        self.server.process.terminate()
        for request in waiting:
            request.result()
        self.assertIsNone(answers.get())
        self.assertEqual(idle.recv(1), b"")
        with self.assertRaises(ConnectionRefusedError):
            self.send(b"")
        sending.sendall(BODY[9:])
        self.assertEqual(read_reply(sending)[0], 200)

    def test_is_not_ready_but_still_serves_during_the_drain_delay(self):
        self.add("twice")
        self.serve("--drain-delay=600").process.terminate()
        wait_for(lambda: self.call("/health/ready")[0] == 400, "readiness to end")
        self.check_twice()
        self.server.process.terminate()
        self.server.expected_status = -15

    def test_gives_up_draining_at_its_timeout(self):
        self.add("twice")
        with Server(self.repository, "--drain-timeout=0.5") as self.server:
            self.send(write_head() + BODY[:9])
            self.check_twice()
            self.server.expected_status = 1
