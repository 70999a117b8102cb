"""Two replicas behind Traefik, with the configuration that Weft ships."""

import signal
import socket
import subprocess
import time

from harness import SOURCE, Server, call, finish_load, start_load, wait_for
from test_support import TWICE, ServerTest

USERS = 16


def count_served(replica):
    return replica.read_metric("nv_inference_request_success")


class ReplicaTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.add("twice")
        flags = ["--device=simulated", "--simulated-latency=0.1,2", "--drain-delay=2"]
        self.replicas = [self.enterContext(Server(self.repository, *flags)) for _ in range(2)]
        text = (SOURCE / "tools/weft-serve/deploy/replicas.yml").read_text()
        for port, replica in zip((8010, 8020), self.replicas, strict=True):
            text = text.replace(f"127.0.0.1:{port}\n", replica.http + "\n")
            text = text.replace(f"127.0.0.1:{port + 1}\n", replica.grpc + "\n")
        (self.scratch / "replicas.yml").write_text(text)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        command = [
            "traefik",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            f"--entrypoints.weft.address={self.address}",
            f"--providers.file.filename={self.scratch / 'replicas.yml'}",
        ]
        traefik = self.enterContext(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.addCleanup(traefik.kill)
        wait_for(self.is_routed, "Traefik")

    def is_routed(self):
        try:
            return call(self.address, "/v2/models/twice/infer", TWICE)[0] == 200
        except ConnectionError:
            return False

    def stop_one_under_load(self, protocol, how):
        """Returns how many requests did not succeed."""
        victim, survivor = self.replicas
        flags = ["--protocol", protocol, "--concurrency", USERS, "--seconds=5", "--warm-up=0"]
        load = start_load(self.address, "twice", *flags)
        wait_for(lambda: min(map(count_served, self.replicas)) > 200, "both to be under load")
        victim.process.send_signal(how)
        victim.expected_status = victim.process.wait()
        self.assertEqual(victim.expected_status, 0 if how == signal.SIGTERM else -how)
        ended = time.time()
        before = count_served(survivor)
        [run] = finish_load(load)
        self.assertGreater(count_served(survivor), before + 200)
        if run["failed"]:
            # Traefik may still write to a connection before it reads that it has closed.
            self.assertLess(run["start"] + run["failed_between_ms"][1] / 1e3, ended + 0.1)
        lost = run["sent"] - run["succeeded"]
        print(f"{protocol}, {how.name}: {lost} of {run['sent']} lost", run["messages"])
        return lost

    def test_a_kill_fails_only_the_requests_in_flight_over_http(self):
        self.assertLessEqual(self.stop_one_under_load("http", signal.SIGKILL), USERS)

    def test_a_kill_fails_only_the_requests_in_flight_over_grpc(self):
        self.assertLessEqual(self.stop_one_under_load("grpc", signal.SIGKILL), USERS)

    def test_a_drain_fails_none_over_http(self):
        self.assertEqual(self.stop_one_under_load("http", signal.SIGTERM), 0)

    def test_a_drain_fails_none_over_grpc(self):
        self.assertEqual(self.stop_one_under_load("grpc", signal.SIGTERM), 0)
