"""The measures that are taken in simulated time. The same seeds give the same figures on any machine."""

from collections.abc import Callable
from functools import partial
from statistics import mean

import ansible_peer
import both_peers
import cdk_peer
import fleets
from cloud import Json, Scenario, in_parallel, simulate
from limit import limit

Tool = Callable[[Scenario, int], Json]


def changeover(scenario: Scenario, seed: int) -> Json:
    """A run that breaks a promise or misses an expectation ends the benchmark."""
    return simulate(scenario, seed).result


def runs(tool: Tool, scenario: Scenario, seeds: range) -> list[Json]:
    return in_parallel(tool, [(scenario, seed) for seed in seeds])


def spread(values: list[float]) -> Json:
    return {"count": len(values), "mean": mean(values), "worst": max(values)} if values else {"count": 0}


def rolled(scenario: Scenario, results: list[Json]) -> Json:
    groups = [result["groups"]["web"] for result in results]
    seconds = mean(group["replaced_in_seconds"] for group in groups)
    least = mean(limit(scenario.table, result) for result in results)
    least_without_gate = mean(limit(scenario.table, result, waits_for_daemons=False) for result in results)
    return {
        "seconds": seconds,
        "limit": least,
        "ratio": seconds / least,
        "limit_without_daemon_gate": least_without_gate,
        "ratio_without_daemon_gate": seconds / least_without_gate,
        "lowest_serving": min(group["lowest_serving"] for group in groups),
        "launched": max(group["launched"] for group in groups),
    }


def drain_times(results: list[Json], *keys: str) -> Json:
    return spread([seconds for result in results for key in keys for seconds in result["drains"][key]])


def by_changeover(scenario: Scenario, seeds: range) -> Json:
    results = runs(changeover, scenario, seeds)

    def each(figure: Callable[[Json], float]) -> float:
        return float(mean(figure(result["usage"]) for result in results) / scenario.table["group"][0]["desired"])

    return rolled(scenario, results) | {
        "release_seconds": drain_times(results, "release_seconds"),
        "usd_each": each(lambda usage: usage["usd"]),
        "calls_each": each(lambda usage: usage["api_calls"]),
        "dynamodb_calls_each": each(lambda it: sum(n for call, n in it["calls"].items() if "dynamodb:" in call)),
    }


def rollouts(seeds: range) -> Json:
    plain = [fleets.web(20, 4, "120s"), fleets.web(100, 10), fleets.web(100, 10, balancer="classic")]
    figures = {
        it.name: {"changeover": by_changeover(it, seeds), "ansible": rolled(it, runs(ansible_peer.roll, it, seeds))}
        for it in plain
    }
    clusters = [fleets.cluster(instances, instances // 10) for instances in (20, 100, 300, 1000)]
    others = [fleets.web(1000, 100), *clusters, fleets.cluster(100, 10, prove_for="0s")]
    return figures | {it.name: {"changeover": by_changeover(it, seeds)} for it in others}


def bad_images(seeds: range) -> Json:
    def harm(tool: Tool, flaw: str) -> Json:
        results = in_parallel(tool, [(fleets.bad_image(flaw, seed), seed) for seed in seeds])
        groups = [result["groups"]["web"] for result in results]
        figures = {
            "task_seconds_lost": [sum(it["lost_task_seconds"] for it in run["services"].values()) for run in results],
            "good_instances_lost": [30 - group["originals"] for group in groups],
            "seconds_until_whole": [group["recovered_in_seconds"] for group in groups],
            "tasks_killed": [result["tasks"]["killed"] for result in results],
        }
        return {name: {"mean": None if None in its else mean(its), "runs": its} for name, its in figures.items()}

    tools: dict[str, Tool] = {"changeover": changeover, "peers": both_peers.roll}
    rows = {flaw: {name: harm(tool, flaw) for name, tool in tools.items()} for flaw in fleets.FLAWS}
    ours, theirs = (sum(row[name]["task_seconds_lost"]["mean"] for row in rows.values()) for name in tools)
    return {"flaws": rows, "task_seconds_lost": {"changeover": ours, "peers": theirs, "ratio": ours / theirs}}


DRAINERS: dict[str, Tool] = {
    "changeover": changeover,
    "cdk": cdk_peer.drain,
    "cdk, 15 minutes": partial(cdk_peer.drain, drain_time=cdk_peer.LAMBDA_TIME_LIMIT),
}


def releases(seeds: range) -> Json:
    def times(results: list[Json]) -> Json:
        return {
            "with_tasks": drain_times(results, "release_seconds"),
            "empty": drain_times(results, "empty_seconds"),
            "all": drain_times(results, "release_seconds", "empty_seconds"),
        }

    scenarios = map(fleets.scale_in, ("200ms..2s", "500ms..5s"))
    return {
        it.name: {tool: times(runs(DRAINERS[tool], it, seeds)) for tool in ("changeover", "cdk")} for it in scenarios
    }


def ended_early(scenario: Scenario, result: Json) -> dict[str, int]:
    daemons = {it["name"] for it in scenario.table.get("service", []) if it.get("daemon")}
    stopped = [stop["family"] in daemons for stop in result["tasks"]["stops"]]
    return {
        "killed": result["tasks"]["killed"],
        "stopped": stopped.count(False),
        "daemons_stopped": stopped.count(True),
    }


def drains() -> Json:
    scenarios = fleets.drains()

    def count(tool: Tool) -> Json:
        results = in_parallel(tool, [(scenario, 1) for scenario in scenarios])
        counts = {it.name: ended_early(it, result) for it, result in zip(scenarios, results, strict=True)}
        figures: Json = {"scenarios": len(scenarios)}
        for key in ("killed", "stopped", "daemons_stopped"):
            where = {name: its[key] for name, its in counts.items() if its[key]}
            figures |= {key: sum(where.values()), f"{key}_in": where}
        return figures

    return {name: count(tool) for name, tool in DRAINERS.items()}


def idle_cost() -> Json:
    def cost(result: Json) -> Json:
        return {"seconds": result["seconds"], "usd_a_month": result["usage"]["usd"] / result["seconds"] * 30 * 86400}

    return {it.name: cost(changeover(it, 1)) for it in fleets.idle_accounts()}


def faults(seeds: range) -> Json:
    def figures(result: Json) -> Json:
        [rollout] = result["rollouts"]
        serving = result["groups"]["web"]["lowest_serving"]
        return {"outcome": rollout["outcome"], "seconds": rollout["seconds"], "lowest_serving": serving}

    scenarios = map(fleets.troubled, (0, 0.025, 0.05, 0.1, 0.15, 0.2))
    return {it.name: list(map(figures, runs(changeover, it, seeds))) for it in scenarios}
