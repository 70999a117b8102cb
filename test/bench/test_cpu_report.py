"""From a processor's results to its tables and verdicts. Every figure here is made up."""

import unittest

from cpu import report
from jobs import Record
from test_results import make_files


def make_row(name: str, threads: int = 2, **times_ms: float) -> Record:
    engines: dict[str, Record] = {
        engine: {"median_ms": ms, "peak_bytes": megabytes * report.MB}
        for engine, megabytes in {"weft": 100, "ort": 200, "openvino": 300}.items()
        if (ms := times_ms.get(engine))
    }
    engines.get("weft", {})["variant"] = "cpu-avx2"
    costs = {"multiply_adds": 10**8, "load_ms": 50, "compile_s": 10}
    return {"name": name, "threads": threads, "engines": engines, "failures": {}} | costs


def make_results(*rows: Record) -> Record:
    setup = {"processor": "Made-up", "revision": "0", "versions": {"ort": "1"}, "target": "cpu"}
    return setup | {"quick": False, "peak_gflops": {"2": 200}, "models": list(rows)}


class RatioTest(unittest.TestCase):
    def test_the_mean_is_geometric_and_leaves_out_the_tiny_model(self) -> None:
        peer_ms = {"bert": 8, "lstm": 2, "mmoe": 1000}
        rows = [make_row(name, weft=1, ort=ms) for name, ms in peer_ms.items()]
        self.assertAlmostEqual(report.get_mean_speedup(rows, "ort") or 0, 4)
        self.assertIsNone(report.get_mean_speedup(rows[2:], "ort"))

    def test_a_missing_time_leaves_no_mean(self) -> None:
        rows = [make_row("bert", weft=1, ort=8), make_row("lstm", ort=2)]
        self.assertIsNone(report.get_mean_speedup(rows, "ort"))

    def test_a_multiply_add_is_two_operations(self) -> None:
        self.assertEqual(report.get_peak_share(make_row("bert", weft=4), "weft", 200), 0.25)


class VerdictTest(unittest.TestCase):
    def setUp(self) -> None:
        self.rows = {name: make_row(name, weft=2, ort=3, openvino=2) for name in report.MODELS}

    def get_goals(self, verdict: str) -> list[str]:
        _, *goals = report.judge(make_results(*self.rows.values()))
        return [f"{goal}: {figures}" for goal, figures, given in goals if given == verdict]

    def test_all_can_hold(self) -> None:
        self.assertEqual(len(self.get_goals("holds")), 7)

    def test_one_slow_model_is_named(self) -> None:
        self.rows["mmoe"] = make_row("mmoe", weft=1, ort=0.89)
        expected = "No model under 0.9 times ONNX Runtime's speed: mmoe 0.89"
        self.assertEqual(self.get_goals("missed"), [expected])

    def test_each_peer_has_its_own_mean(self) -> None:
        self.rows = {name: make_row(name, weft=1, ort=1.1, openvino=1.1) for name in self.rows}
        expected = "A geometric mean of at least 1.2 times ONNX Runtime's: mean 1.100"
        self.assertEqual(self.get_goals("missed"), [expected])

    def test_a_cost_at_its_limit_misses(self) -> None:
        self.rows["bert"]["load_ms"] = 100
        self.rows["resnet50"]["compile_s"] = 30
        self.rows["swin"]["compile_s"] = 90
        self.rows["lstm"]["engines"]["weft"]["peak_bytes"] = 200 * report.MB
        figures = [goal.split(": ")[1] for goal in self.get_goals("missed")]
        self.assertEqual(figures, ["lstm 100%", "bert 100.0", "resnet50 30.0"])

    def test_a_goal_on_all_models_needs_them_all(self) -> None:
        for swin in (make_row("swin", ort=3, openvino=2), make_row("swin", 1, weft=2, ort=3)):
            self.rows["swin"] = swin
            self.assertEqual(len(self.get_goals("not judged")), 4)


class PageTest(unittest.TestCase):
    def setUp(self) -> None:
        failed = make_row("lstm", weft=1, ort=8) | {"failures": {"openvino": "wrong"}}
        self.results = make_results(make_row("bert", weft=2, ort=4, openvino=5), failed)

    def test_it_has_times_ratios_shares_and_costs(self) -> None:
        page = make_files(self.results)["performance.md"]
        self.assertIn("| bert | 2 | 4 | 5 | 2.00 | 2.50 | 50% | 25% | 20% |\n", page)
        self.assertIn("| lstm | 1 | 8 | failed | 8.00 |  | 100% | 12% |  |\n", page)
        self.assertIn("| Geometric mean |  |  |  | 4.00 |  |  |  |  |\n", page)
        self.assertIn("| bert | 100 | 200 | 300 | 50.0 | 10.0 |\n", page)

    def test_an_engine_that_did_not_race_has_no_column(self) -> None:
        table = report.tabulate_times([make_row("bert", ort=4)], 200)
        headings = ["Model", "ONNX Runtime ms", "ONNX Runtime % peak"]
        self.assertEqual(table, [headings, ["bert", "4", "25%"]])

    def test_a_narrower_target_says_who_is_held(self) -> None:
        self.assertNotIn("held", report.describe_setup(self.results))
        held = report.describe_setup(self.results | {"target": "cpu-avx2"})
        self.assertIn("ONNX Runtime cannot be held", held)

    def test_a_quick_race_is_refused(self) -> None:
        with self.assertRaisesRegex(SystemExit, "is from a quick race"):
            make_files(self.results | {"quick": True})
