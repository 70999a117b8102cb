"""The policies in a running server, and what they are solved from."""

import json
import subprocess

from harness import BUNDLES, PROGRAMS
from test_support import WAITING, ServerTest, draw_rows

DRIVER = {"LD_LIBRARY_PATH": str(BUNDLES / "driver")}


def run_policy(*flags, **environment):
    command = [PROGRAMS / "weft", "policy", "--json", *map(str, flags)]
    return json.loads(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))


class BatchingTest(ServerTest):
    def test_queues_requests_by_their_variant(self):
        self.add("rows")
        self.serve(*WAITING)
        long = self.check_rows_later(draw_rows(self.random, 4, 5))
        short = [self.check_rows_later(draw_rows(self.random, 2, n)) for n in (1, 2, 3, 4)]
        for request in short:
            request.result()
        self.wait_until_queued(1)
        self.check_rows_later(draw_rows(self.random, 4, 16), "grpc").result()
        long.result()
        self.assertEqual(self.server.read_metric("weft_batches", size=8), 2)
        self.assertEqual(self.server.read_metric("weft_batches"), 2)

    def test_smdp_waits_as_its_file_says_but_only_until_the_maximum_delay(self):
        policy = self.add("twice") / "policy.json"
        run_policy(
            "--latency=1,50", "--energy=1,1000", "--max-batch=8", "--power-weight=1e6", "-o", policy
        )
        self.assertIn("by smdp", self.serve("--max-delay-ms=40").log)
        self.check_twice()
        self.assertGreaterEqual(self.server.read_metric("nv_inference_queue_duration_us"), 40_000)
        self.assertGreater(self.server.read_metric("weft_load"), 0)

    def test_measures_a_staircase_for_each_bucket(self):
        output = self.add("rows") / "policy.json"
        policy = run_policy(BUNDLES / "rows.weft", "--device=cpu", "-o", output)
        shapes = [profile["row_shapes"] for profile in policy["profiles"]]
        self.assertEqual(shapes, [[[4], [4], []], [[16], [16], []]])
        times = policy["profiles"][1]["batch_latency_ms"]
        self.assertEqual(times, [times[0]] + [times[1]] * 3 + [times[4]] * 4)
        self.assertIn("by smdp", self.serve("--device=emulator:1").log)
        self.check_rows_later(draw_rows(self.random)).result()

    def test_takes_energy_from_nvml_less_the_idle_power(self):
        policy = run_policy(BUNDLES / "rows.weft", "--device=cuda:1", "--max-batch=1", **DRIVER)
        for profile in policy["profiles"]:
            # Were the idle 50 W counted, or the wrong card read, it would be far from 3.
            self.assertAlmostEqual(profile["batch_energy_mj"][0], 3, delta=0.5)
