"""Measures changeover and its peers, and prints the figures. docs/performance.md explains them."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import plots
import real_time
import simulated_time
import starts
import yaml
from cloud import ROOT, Json
from generated import generated

REAL_TIME = (starts.cold_starts, real_time.functions, real_time.decision, real_time.simulator)
SEEDED = (simulated_time.rollouts, simulated_time.bad_images, simulated_time.releases, simulated_time.faults)
UNSEEDED = (simulated_time.drains, simulated_time.idle_cost)


def main() -> None:
    names = [measure.__name__ for measure in (*REAL_TIME, *SEEDED, *UNSEEDED, generated)]
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="default: every measure")
    parser.add_argument("--seeds", type=int, choices=range(1, 101), metavar="N", default=3, help="default: 3")
    parser.add_argument("--out", type=Path, default=ROOT / "target/bench", help="for results.json and the plots")
    args = parser.parse_args()

    seeds = range(1, args.seeds + 1)
    measures: dict[str, Callable[[], Json]] = {it.__name__: partial(it, seeds) for it in SEEDED}
    measures |= {it.__name__: it for it in (*REAL_TIME, *UNSEEDED)} | {"generated": partial(generated, args.out)}
    args.out.mkdir(parents=True, exist_ok=True)
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True).strip()
    results: Json = {"run": {"commit": commit, "seeds": args.seeds, "minutes": {}}}
    for name in args.only:
        began = time.monotonic()
        results[name] = json.loads(json.dumps(measures[name]()), parse_float=lambda it: float(f"{float(it):.4g}"))
        results["run"]["minutes"][name] = round((time.monotonic() - began) / 60, 1)
        print(yaml.safe_dump({name: results[name]}, sort_keys=False, default_flow_style=None, width=160), flush=True)
        (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    plots.draw(results, args.out)


if __name__ == "__main__":
    main()
