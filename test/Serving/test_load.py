"""Many requests at once, and weft-load's account of them."""

import os
import subprocess
from xml.etree import ElementTree

import numpy as np
from harness import BUNDLES, PROGRAMS, finish_load, start_load
from test_support import Client, ServerTest, draw_rows
from tritonclient.utils import InferenceServerException


class MixedTest(ServerTest):
    def test_loses_no_request_and_mixes_up_no_rows(self):
        """Three encodings, two models, four emulated cards and the CPU; one in 50 is rejected."""
        users, total = 20, int(os.environ.get("REQUESTS", 2000))
        self.add("rows", 'parameters { key: "weft_policy" value { string_value: "timeout" } }')
        self.add("rows", name="others")
        devices = [f"emulator:{card}" for card in range(4)]
        self.serve("--device", ",".join([*devices, "cpu"]))

        def ask(user):
            random = np.random.default_rng(user)
            client = Client(self.server, ("http", "json", "grpc")[user % 3])
            for index in range(total // users):
                inputs = draw_rows(
                    random, random.choice([1, 1, 1, 2, 3, 8]), random.integers(1, 17)
                )
                model = random.choice(["rows", "others"]).item()
                if index % 50 == 0:
                    inputs["ids"][-1] = 9
                    with self.assertRaisesRegex(InferenceServerException, "rejected"):
                        client.check_rows(inputs, model)
                else:
                    client.check_rows(inputs, model)

        list(self.pool.map(ask, range(users)))
        succeeded = self.server.read_metric("nv_inference_request_success")
        self.assertEqual(succeeded, total * 49 // 50)
        self.assertEqual(self.server.read_metric("nv_inference_request_failure"), total // 50)
        self.assertLess(self.server.read_metric("nv_inference_exec_count"), succeeded)
        for device in devices:
            self.assertGreater(self.server.read_metric("weft_device_batches", device=device), 0)


class GeneratorTest(ServerTest):
    def test_accounts_for_every_request_of_an_overload(self):
        self.add("twice", "max_batch_size: 1")
        self.serve("--device=simulated", "--simulated-latency=0,10", "--max-queue=4")
        for protocol in ("http", "grpc"):
            before = self.server.read_metric("weft_requests_refused")
            flags = ["--rate=400", "--burst=20", "--seconds=0.5", "--warm-up=0"]
            [run] = self.server.load("twice", *flags, protocol=protocol)
            self.assertEqual((run["sent"] % 20, run["failed"]), (0, 0))
            self.assertEqual(run["succeeded"] + run["refused"], run["sent"])
            self.assertGreater(run["refused"], 0)
            refused = self.server.read_metric("weft_requests_refused") - before
            self.assertEqual(run["refused"], refused)
            self.assertEqual(run["batch_sizes"], {"1": run["succeeded"]})
            self.assertGreaterEqual(run["server_ms"]["compute"], 10)

    def test_times_a_request_from_when_it_was_due(self):
        self.add("twice")
        self.serve("--device=simulated", "--simulated-latency=0,10")
        trace = self.scratch / "trace.csv"
        trace.write_text("\ufeffseconds\r\n" + "1700000000.5\r\n" * 10)
        [run] = self.server.load("twice", "--trace", trace, "--connections=1")
        self.assertEqual(run["batch_sizes"], {"1": 10})
        self.assertGreaterEqual(run["p50_ms"], 50)
        self.assertGreaterEqual(run["p99_ms"], 100)

    def test_sweeps_a_closed_loop_with_energy_and_a_chart(self):
        self.add("rows", name="a<b")
        self.serve("--device=cuda", "--policy=greedy", LD_LIBRARY_PATH=BUNDLES / "driver")
        chart = self.scratch / "chart.svg"
        flags = ["--concurrency=1,4", "--seconds=0.1", "--warm-up=0", "--shape=ids=1"]
        runs = self.server.load("a<b", *flags, "--metrics", self.server.metrics, "--plot", chart)
        self.assertEqual([run["concurrency"] for run in runs], [1, 4])
        self.assertEqual(runs[0]["mean_batch"], 1)
        self.assertGreater(runs[0]["power_w"], 50)
        self.assertIn("a<b over http", ElementTree.parse(chart).getroot().itertext())

    def test_gives_up_on_a_reply_that_never_comes(self):
        self.add("twice")
        self.serve("--policy=fixed", "--max-delay-ms=inf")
        for protocol in ("http", "grpc"):
            flags = ["--concurrency=2", "--seconds=0.01", "--warm-up=0", "--patience=0.1"]
            [run] = self.server.load("twice", *flags, protocol=protocol)
            self.assertEqual((run["sent"], run["failed"]), (2, 2))

    def test_counts_a_dead_server_as_failing_and_not_as_refusing(self):
        self.add("twice")
        self.serve("--policy=fixed", "--max-delay-ms=inf")
        flags = ["--concurrency=1", "--seconds=0.01", "--warm-up=0", "--protocol"]
        loads = [start_load(getattr(self.server, w), "twice", *flags, w) for w in ("http", "grpc")]
        self.wait_until_queued(2)
        self.server.process.kill()
        self.server.expected_status = -9
        for load in loads:
            [run] = finish_load(load)
            self.assertEqual((run["failed"], run["refused"], load.returncode), (run["sent"], 0, 1))

    def test_says_what_is_wrong_with_a_trace(self):
        trace = self.scratch / "trace.csv"
        trace.write_text("0\n0,5\n")
        command = [PROGRAMS / "weft-load", "twice", "--trace", trace]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("trace.csv:2: '0,5' is not a time", result.stderr)
