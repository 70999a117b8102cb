"""Versions, config.pbtxt, compiling, and loading while requests flow."""

import shutil
import struct
import subprocess
import threading

import numpy as np
from harness import BUNDLES, INPUTS, PROGRAMS, SOURCE, Server, add_model
from test_support import TWICE, WAITING, Client, ServerTest, draw_rows
from tritonclient.utils import InferenceServerException

TRITON_CONFIG = """\ufeff# As written for Triton, on Windows.
name: "twice"
platform: "onnxruntime_onnx"
max_batch_size: 6
input [ { name: "x" data_type: TYPE_FP32 dims: [ 4 ] format: FORMAT_NONE } ]
output [ { name: "y" data_type: TYPE_FP16 dims: [ 4 ] } ]
dynamic_batching {
  max_queue_delay_microseconds: 100
  default_queue_policy { max_queue_size: 5 default_timeout_microseconds: 9000000 }
}
instance_group [ { count: 2 kind: KIND_CPU } ]
model_warmup [ { name: "w" inputs [ { key: "x" value: { dims: [ -1 ] } } ] } ]
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
""".replace("\n", "\r\n")

CENTRE = "(float[batch,1] x) => (float[batch,1] y) { m = ReduceMean<axes = [0]>(x) y = Sub(x, m) }"


class RepositoryTest(ServerTest):
    def infer(self, model, **inputs):
        arrays = {name: np.array(values, np.float32) for name, values in inputs.items()}
        return Client(self.server, "http").infer(model, arrays, ["y"])["y"].tolist()

    def get_max_batch(self, model):
        return self.call(f"/models/{model}/config")[1]["max_batch_size"]

    def list_versions(self, model):
        return self.call(f"/models/{model}")[1]["versions"]

    def test_follows_the_version_policy(self):
        policies = {
            "latest": ("", ["10"]),
            "two": ("version_policy { latest { num_versions: 2 } }", ["9", "10"]),
            "all": ("version_policy: { all { } }", ["1", "9", "10"]),
            "some": ("version_policy { specific { versions: [1, 9] } }", ["1", "9"]),
        }
        for name, (config, _) in policies.items():
            for version in (1, 9, 10):
                self.add("twice", config, name, version)
        self.serve("--policy=greedy")
        for name, (_, versions) in policies.items():
            self.assertEqual(self.list_versions(name), versions)
            self.assertEqual(self.check_twice(name)["model_version"], versions[-1])
        self.assert_refused(self.call("/models/two/versions/1"), 404, "it has 9, 10")

    def test_reads_a_triton_config_and_warns_of_what_it_ignores(self):
        self.add("twice", TRITON_CONFIG)
        (self.repository / "twice" / "config.pbtxt.txt").touch()
        log = self.serve("--device=cpu").log
        self.assertIn("config.pbtxt.txt; only config.pbtxt is read", log)
        self.assertIn('config.pbtxt:5: ignoring the field "format"', log)
        self.assertIn('config.pbtxt:12: ignoring the field "model_warmup"', log)
        self.assertIn('ignoring the parameter "intra_op_thread_count"', log)
        self.assertIn("ignoring FP16 [4] for the output 'y'; the model has FP32 [4]", log)
        config = self.call("/models/twice/config")[1]
        self.assertEqual(config["max_batch_size"], 6)
        self.assertEqual(config["instance_group"][0]["count"], 2)
        self.assertEqual(config["parameters"]["weft_policy"]["string_value"], "timeout")
        batching = config["dynamic_batching"]
        self.assertEqual(batching["max_queue_delay_microseconds"], 100)
        self.assertEqual(batching["default_queue_policy"]["max_queue_size"], 5)
        self.check_twice()

    def test_places_a_model_by_its_instance_group_and_its_code(self):
        self.add("rows", "instance_group { gpus: [2] }")
        self.add("twice")
        log = self.serve("--device=emulator:1,emulator:2,cpu").log
        self.assertIn("serving rows version 1 on emulator:2:", log)
        self.assertIn("serving twice version 1 on cpu:", log)
        self.assertIn("warning: twice: not on emulator:1", log)

    def test_serves_the_others_when_a_model_is_broken(self):
        self.add("twice", name="good & <odd>")
        self.add("twice", "\nmax_batch_size: many", "syntax")
        self.add("twice", 'default_model_filename: "../../good/1/model.weft"', "escape")
        (self.add("twice", name="damaged") / "model.weft").write_bytes(b"WEFT")
        (self.add("twice", name="policy") / "policy.json").write_text('{"format_version": 2}')
        (self.repository / "flat").mkdir()
        self.serve("--device=cpu")
        self.check_twice("good%20%26%20%3Codd%3E")
        reasons = {row["name"]: row["reason"] for row in self.call("/repository/index", "")[1]}
        for name, message in {
            "syntax": "config.pbtxt: line 2",
            "escape": "must name a file in the version's folder",
            "damaged": "model.weft",
            "policy": "it has format 2",
            "flat": "has no folder for a version",
        }.items():
            self.assertIn(message, reasons[name])
            self.assert_refused(self.call(f"/models/{name}/infer", TWICE), 404, message)
        strict = Server(self.repository, "--strict")
        self.addCleanup(strict.scratch.cleanup)
        self.assertEqual(strict.process.wait(), 1)

    def test_compiles_onnx_once_and_again_when_it_changes(self):
        folder = add_model(self.repository, "twice", INPUTS / "twice.onnxtxt", "max_batch_size: 3")
        cache = {"WEFT_CACHE_DIR": str(self.scratch / "cache")}
        with Server(self.repository / "twice" / "..", "--device=cpu", **cache) as first:
            self.assertIn("--variant=batch=2 --variant=batch=3 ", first.log)
        self.assertNotIn("compiling", self.serve("--device=cpu", **cache).log)
        self.check_twice()
        model = folder / "model.onnxtxt"
        model.write_text(model.read_text().replace("Add", "Mul"))
        self.server.rescan()
        reply = self.call("/models/twice/infer", TWICE)[1]
        self.assertEqual(reply["outputs"][0]["data"], [1, 4, 9, 16])

    def test_takes_sizes_from_the_config_or_says_how_to_give_them(self):
        flags = "--dim seq=8 --pad 'seq:values=7,hidden=1'"
        for name, config in {
            "open": "",
            "fixed": 'max_batch_size: 1 input { name: "values" dims: [5] }',
            "padded": f'max_batch_size: 1 parameters {{ key: "weft_compile" value {{ '
            f'string_value: "{flags}" }} }}',
        }.items():
            add_model(self.repository, name, INPUTS / "rows.onnxtxt", config)
        self.serve("--device=cpu")
        self.assert_refused(self.call("/models/open"), 404, "weft_compile")
        for name in ("fixed", "padded"):
            Client(self.server, "http").check_rows(draw_rows(self.random, 1, 5), name)

    def test_batches_first_axes_with_any_names_or_none(self):
        for name, (one, other) in {"odd": ("unk__1", "unk__2"), "none": "??"}.items():
            graph = f"(float[{one},1] a, float[{other},1] b) => (float[?,1] y) {{ y = Sub(a, b) }}"
            self.add_text(name, graph, "max_batch_size: 4")
        self.serve("--device=cpu", "--policy=greedy")
        for name in ("odd", "none"):
            self.assertEqual(self.get_max_batch(name), 4)
            self.assertEqual(self.infer(name, a=[[5], [6], [7]], b=[[1]] * 3), [[4], [5], [6]])

    def test_never_batches_rows_that_mix_unless_told_to(self):
        ports = "(float[batch,1] x) => (float[batch,1] y)"
        self.add_text("centre", CENTRE)
        self.add_text("told", CENTRE, "max_batch_size: 2")
        self.add_text("full-rank", CENTRE, 'input { name: "x" dims: [-1, 1] }')
        self.add_text("running", ports + "<int64 axis = {0}> { y = CumSum(x, axis) }")
        quantise = "{ q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }"
        self.add_text("quantised", ports + quantise)
        places = "{ one = Equal(x, x) f = Cast<to = 1>(one) p = CumSum(f, axis) y = Add(x, p) }"
        self.add_text("placed", ports + "<int64 axis = {0}>" + places)
        picky = (
            "(float[batch,1] x, int64[batch] i) => (float[batch,1] y) <float[1,1] t = {0}>"
            "{ g = Gather(t, i) m = ReduceMean<axes = [0]>(x) s = Sub(x, m) y = Add(s, g) }"
        )
        self.add_text("picky", picky)
        pair = (
            "(float[batch_a,1] a, float[batch_b,1] b) => (float[?,1] y)"
            "{ d = Sub(a, b) m = ReduceMean<axes = [0]>(d) y = Sub(d, m) }"
        )
        self.add_text("pair", pair)
        reshape = 'input { name: "x" dims: [1, 1] reshape { shape: [1] } }'
        self.add_text("reshaped", CENTRE, reshape)
        log = self.serve("--device=cpu", "--policy=greedy").log
        for name in ("centre", "full-rank", "running", "quantised", "placed", "picky", "reshaped"):
            self.assertEqual(self.get_max_batch(name), 0, name)
        self.assertRegex(log, "warning: told: .* requests change each other's answers")
        self.assertEqual(self.infer("centre", x=[[0], [0], [3]]), [[-1], [-1], [2]])
        self.assertEqual(self.infer("reshaped", x=[[[1]], [[3]]]), [[-1], [1]])
        self.assertEqual(self.infer("full-rank", x=[[0], [0], [3]]), [[-1], [-1], [2]])
        self.assertEqual(self.get_max_batch("pair"), 0)
        for name in ("picky", "pair"):
            self.assertIn(f"warning: {name}: a row's outputs depend on", log)
        self.assertEqual(self.infer("pair", a=[[1], [5]], b=[[1], [3]]), [[-1], [1]])

    def test_batches_by_a_name_only_if_the_trial_shows_something(self):
        # The table takes the index 0, and rejects 1.
        ports = (
            "(float[batch,1] x, int64[batch] i) => (float[batch,1] y)"
            "<float[1,1] t = {3}, int64 five = {5}>"
        )
        self.add_text("picky", ports + "{ g = Gather(t, i) y = Add(x, g) }")
        self.add_text("constant", ports + "{ y = Gather(t, i) }")
        rejecting = ports + "{ j = Add(i, five) g = Gather(t, j) y = Add(x, g) }"
        self.add_text("rejecting", rejecting)
        self.add_text("told", rejecting, "max_batch_size: 2")
        log = self.serve("--device=cpu", "--policy=greedy").log
        for name, size in {"picky": 8, "told": 2, "constant": 0, "rejecting": 0}.items():
            self.assertEqual(self.get_max_batch(name), size, name)
            self.assertEqual(f"warning: {name}: trial inputs do not show" in log, size == 0, name)

    def test_ignores_the_policy_of_a_bundle_whose_rows_mix(self):
        folder = self.add_text("centre", CENTRE)
        for command in (
            "compile model.onnxtxt -o model.weft --target=cpu --dim=batch=1,2",
            "policy model.weft -o policy.json --device=cpu",
        ):
            subprocess.run([PROGRAMS / "weft", *command.split()], cwd=folder, check=True)
        log = self.serve("--device=cpu").log
        self.assertIn("ignoring policy.json, since requests are not batched", log)
        self.assertEqual(self.infer("centre", x=[[1], [3]]), [[-1], [1]])

    def test_reshapes_inputs_and_outputs(self):
        graph = "(float[n] x) => (float[n] y) { y = Add(x, x) }"
        ports = (
            'max_batch_size: 2 input { name: "x" dims: 1 reshape { shape: [] } } output { name: "y"'
        )
        self.add_text("good", graph, ports + " dims: [1, 1] reshape {} }")
        self.add_text("bad", graph, ports + " dims: [2] reshape {} }")
        self.serve("--device=cpu")
        self.assertEqual(self.infer("good", x=[[1], [2]]), [[[2]], [[4]]])
        self.assertEqual(self.call("/models/good")[1]["inputs"][0]["shape"], [-1, 1])
        with self.assertRaisesRegex(InferenceServerException, r"the shape \[-1, 1\]"):
            self.infer("good", x=[1, 2])
        self.assert_refused(self.call("/models/bad"), 404, "cannot be reshaped from [2] to []")

    def test_follows_weights_that_lie_outside_the_versions_folder(self):
        graph = """<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y)
            <float[1] w = ["location": "weights"]> { y = Add(x, w) }"""
        for name, weight in {"a": 10, "b": 20}.items():
            store = self.scratch / f"check point $#{name}"
            store.mkdir()
            (store / "model.onnxtxt").write_text(graph)
            (store / "weights").write_bytes(struct.pack("f", weight))
            (self.repository / name / "1").mkdir(parents=True)
            (self.repository / name / "1/model.onnxtxt").symlink_to(store / "model.onnxtxt")
        self.serve("--device=cpu")
        self.assertEqual([self.infer(name, x=[1]) for name in "ab"], [[11], [21]])
        (store / "weights").write_bytes(struct.pack("f", 30))
        self.server.rescan()
        self.assertEqual([self.infer(name, x=[1]) for name in "ab"], [[11], [31]])
        for weight in (40, 50):
            (store / str(weight)).write_bytes(struct.pack("f", weight))
            (store / "weights").unlink()
            (store / "weights").symlink_to(str(weight))
            self.server.rescan()
            self.assertEqual(self.infer("b", x=[1]), [weight + 1])

    def test_follows_a_link_to_another_revision_of_the_same_graph(self):
        # As in a Hugging Face cache, each revision is a folder of links to shared files.
        link = self.repository / "m/1/model.onnx"
        link.parent.mkdir(parents=True)
        self.add("twice")
        self.serve("--device=cpu")
        for weight in (10, 20):
            revision = self.scratch / str(weight)
            revision.mkdir()
            (revision / "model.onnx").symlink_to(SOURCE / "test/Tools/Inputs/external.onnx")
            (revision / "external.data").write_bytes(struct.pack("3f", weight, 0, 0))
            link.unlink(missing_ok=True)
            link.symlink_to(revision)
            self.server.rescan()
            self.assertEqual(self.infer("m", x=[1, 2, 3]), [weight + 1, 2, 3])

    def test_caches_nothing_that_changed_while_it_was_compiled(self):
        graph = "(float[1] x) => (float[1] y) { y = Mul(x, x) }"
        model = self.add_text("m", graph) / "model.onnxtxt"
        compiler = self.scratch / "weft"
        compiler.write_text(
            f'#!/bin/sh\n"{PROGRAMS}/weft" "$@" || exit\n'
            f'[ $1 = inspect ] || ! grep -q Mul "{model}" || sed -i s/Mul/Add/ "{model}"\n'
        )
        compiler.chmod(0o755)
        self.serve("--device=cpu", "--compiler", compiler)
        self.assertEqual(self.infer("m", x=[3]), [6])

    def test_needs_a_compiler_only_for_onnx(self):
        self.add("twice")
        add_model(self.repository, "source", INPUTS / "twice.onnxtxt")
        self.serve("--compiler", self.scratch / "absent")
        self.check_twice()
        self.assert_refused(self.call("/models/source"), 404, "needs the compiler")

    def test_refuses_control_unless_it_is_allowed(self):
        self.add("twice")
        self.serve()
        for action in ("load", "unload"):
            answer = self.call(f"/repository/models/twice/{action}", "")
            self.assert_refused(answer, 403, "--allow-model-control")
        with self.assertRaisesRegex(InferenceServerException, "PERMISSION_DENIED"):
            Client(self.server, "grpc").triton.unload_model("twice")
        self.check_twice()

    def test_lets_no_name_reach_outside(self):
        add_model(self.scratch, "outside", BUNDLES / "twice.weft")
        self.add("twice")
        self.serve("--allow-model-control")
        triton = Client(self.server, "grpc").triton
        for name in ("../outside", str(self.scratch / "outside"), "twice/..", "twice\0", ".", ""):
            with self.assertRaisesRegex(InferenceServerException, "has no model"):
                triton.load_model(name)
        answer = self.call("/repository/models/..%2Foutside/load", "")
        self.assert_refused(answer, 404, "has no model '../outside'")
        with self.assertRaisesRegex(InferenceServerException, "only from the repository"):
            triton.load_model("twice", config="{}", files={"file:1/model.weft": b"WEFT"})

    def test_unloading_answers_those_who_wait(self):
        self.add("rows")
        self.serve("--allow-model-control", *WAITING)
        for protocol in ("http", "grpc"):
            triton = Client(self.server, protocol).triton
            triton.load_model("rows")
            waiting = self.check_rows_later(draw_rows(self.random), protocol)
            self.wait_until_queued(1)
            triton.unload_model("rows")
            waiting.result()
            self.server.rescan()
            self.assert_refused(self.call("/models/rows"), 404, "was unloaded")

    def test_drops_no_request_while_versions_change(self):
        folder = self.add("twice")
        self.serve("--policy=greedy")
        stop = threading.Event()

        def keep_asking():
            while not stop.is_set():
                self.check_twice()

        users = [self.pool.submit(keep_asking) for _ in range(4)]
        try:
            for version in range(2, 12):
                # As `cp` leaves a file for a moment.
                (folder / "model.weft").write_bytes(b"")
                self.server.rescan()
                folder = self.add("twice", version=version)
                self.server.rescan()
                self.assertEqual(self.check_twice()["model_version"], str(version))
        finally:
            stop.set()
        for user in users:
            user.result()
        shutil.rmtree(folder.parent)
        self.server.rescan()
        self.assertEqual(self.call("/repository/index", ""), (200, []))
