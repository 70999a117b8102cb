"""Runs one task, and prints its result as a line of JSON."""

import argparse
import json
from pathlib import Path

import torch

from . import ceilings, export, peers, race, shapes
from .device import Cpu, Gpu


def main() -> None:
    parser = argparse.ArgumentParser("python -m tasks", description=__doc__)
    parser.add_argument("--rehearse", dest="device", action="store_const", const=Cpu, default=Gpu)
    tasks = parser.add_subparsers(required=True)

    def add(command: str, task: object, **arguments: type) -> argparse.ArgumentParser:
        subparser = tasks.add_parser(command)
        subparser.set_defaults(task=task)
        for argument, kind in arguments.items():
            subparser.add_argument(argument, type=kind)
        return subparser

    add("describe", peers.describe)
    add("ceilings", ceilings.measure)
    add("export", export.export, name=str, batch=int, folder=Path)
    add("weft", race.run_weft, bundle=Path, precision=str, folder=Path)
    add("peer", peers.run_peer, peer=str, name=str, batch=int, precision=str, folder=Path)
    add("cube", shapes.measure_cube, weft=Path, target=str)
    add("shapes", shapes.measure_model, weft=Path, target=str, precision=str, folder=Path)

    options = vars(parser.parse_args())
    task, device = options.pop("task"), options.pop("device")()
    with torch.no_grad():
        print(json.dumps(task(device, **options)))


if __name__ == "__main__":
    main()
