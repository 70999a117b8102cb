"""Gathers what the timed jobs found into a card's results, and shows them."""

from collections.abc import Iterator, Mapping

from jobs import Record
from machine import Machine, Model
from timings import ENTRANTS, PEERS

Outcomes = Mapping[str, Record]


def gather_model(machine: Machine, model: Model, outcomes: Outcomes) -> Record | None:
    """An entrant has a time only if its outputs were right, and otherwise a reason."""
    results, not_raced = {}, {}
    for entrant in ENTRANTS:
        outcome = outcomes.get(f"race: {model} {entrant}")
        if outcome and outcome["result"]:
            results[entrant] = outcome["result"]
        else:
            not_raced[entrant] = "failed" if outcome else machine.absent.get(entrant, "not run")
    if not results and "failed" not in not_raced.values():
        return None
    weft, tuned = results.get("weft", {}), results.get("weft_tuned", {})
    return {
        "name": model.name,
        "batch": model.batch,
        "precision": model.precision,
        "kernels": weft.get("kernels"),
        "weft_ms": weft.get("median_ms"),
        "weft_p99_ms": weft.get("p99_ms"),
        "weft_tuned_ms": tuned.get("median_ms"),
        "peers": {peer: results[peer]["median_ms"] for peer in PEERS if peer in results},
        "not_raced": not_raced,
        "relative_errors": {entrant: result["error"] for entrant, result in results.items()},
        "notes": {entrant: result["note"] for entrant, result in results.items() if result["note"]},
    }


def gather_shapes(outcomes: Outcomes) -> list[Record]:
    """A shape that several models have is listed once, as it was first timed."""
    shapes: dict[str, Record] = {}
    for job, outcome in outcomes.items():
        part, _, model = job.partition(": ")
        if part == "shapes":
            for shape in outcome["result"].get("shapes", []):
                shapes.setdefault(shape["name"], shape | {"models": []})["models"].append(model)
    return list(shapes.values())


def gather_budgets(outcomes: Outcomes) -> list[Record]:
    """A budget has a time only if its outputs were right."""
    results = [outcome["result"] for job, outcome in outcomes.items() if job.startswith("budgets:")]
    return sorted(filter(None, results), key=lambda point: (point["name"], point["budget_bytes"]))


def gather(machine: Machine, outcomes: Outcomes) -> Record:
    def get_result(job: str) -> Record:
        return outcomes.get(job, {}).get("result", {})

    models = (gather_model(machine, model, outcomes) for model in machine.models)
    return {
        "constants": get_result("constants: card").get("constants", []),
        "ceilings": get_result("ceilings: card"),
        "models": [model for model in models if model],
        "shapes": gather_shapes(outcomes),
        "budgets": gather_budgets(outcomes),
        "serving": get_result("serving: policies"),
    }


def show(figure: float | None) -> str:
    return "(not measured)" if figure is None else f"{figure:.4g}"


def summarize(card: Record) -> Iterator[str]:
    for constant in card["constants"]:
        assumed = constant["assumed"]
        remark = "not in Target" if assumed is None else f"assumed {show(assumed)}"
        yield f"{constant['name'] + ' = ' + show(constant['measured']) + ',':42}// {remark}"
    for name, figure in card["ceilings"].items():
        yield f"{name:20}{show(figure)}"
    for model in card["models"]:
        times = {"weft": model["weft_ms"], "weft_tuned": model["weft_tuned_ms"], **model["peers"]}
        shown = [f"{who} {show(ms)}" for who, ms in times.items() if who not in model["not_raced"]]
        shown += [f"{who} FAILED" for who, why in model["not_raced"].items() if why == "failed"]
        yield f"{model['name']} at batch {model['batch']}, in ms: {', '.join(shown)}"
    if card["shapes"]:
        yield f"{len(card['shapes'])} shapes have been run"
    for point in card["budgets"]:
        yield (
            f"{point['name']} in {point['budget_bytes'] / 1e6:.2f} MB, in ms: "
            f"{show(point['measured_ms'])}; simulated {show(point['predicted_ms'])}, "
            f"with a bound of {show(point['lower_bound_ms'])}"
        )
