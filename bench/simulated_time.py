"""The measures that are taken in simulated time. The same seeds give the same figures on any machine."""

from collections.abc import Callable
from functools import partial
from statistics import mean

import ansible_peer
import cdk_peer
import fleets
from cloud import Json, Scenario, simulate
from limit import limit


def rolled(scenario: Scenario, results: list[Json]) -> Json:
    groups = [result["groups"]["web"] for result in results]
    times = [group["replaced_in_seconds"] for group in groups]
    limits = [limit(scenario.table, result) for result in results]
    return {
        "seconds": mean(times),
        "limit": mean(limits),
        "ratio": sum(times) / sum(limits),
        "worst_ratio": max(time / least for time, least in zip(times, limits, strict=True)),
        "lowest_serving": min(group["lowest_serving"] for group in groups),
        "launched": max(group["launched"] for group in groups),
    }


def released(results: list[Json]) -> Json:
    times = [seconds for result in results for seconds in result["drains"]["release_seconds"]]
    return {"releases": len(times), "mean_release": mean(times), "worst_release": max(times)} if times else {}


def by_changeover(scenario: Scenario, seeds: range) -> Json:
    results = [simulate(scenario, seed).result for seed in seeds]
    instances = scenario.table["group"][0]["desired"]
    return (
        rolled(scenario, results)
        | released(results)
        | {
            "usd_each": mean(result["usage"]["usd"] for result in results) / instances,
            "calls_each": mean(result["usage"]["api_calls"] for result in results) / instances,
        }
    )


def rollouts(seeds: range) -> Json:
    plain = [fleets.web(20, 4, "120s"), fleets.web(100, 10), fleets.web(100, 10, balancer="classic")]
    figures = {
        scenario.name: {
            "changeover": by_changeover(scenario, seeds),
            "ansible": rolled(scenario, [ansible_peer.roll(scenario, seed) for seed in seeds]),
        }
        for scenario in plain
    }
    others = [fleets.web(1000, 100), fleets.cluster(20, 2), fleets.cluster(100, 10), fleets.cluster(1000, 100)]
    return figures | {scenario.name: {"changeover": by_changeover(scenario, seeds)} for scenario in others}


DRAINERS: dict[str, Callable[[Scenario, int], Json]] = {
    "changeover": lambda scenario, seed: simulate(scenario, seed).result,
    "cdk": cdk_peer.drain,
    "cdk, 15 minutes": partial(cdk_peer.drain, drain_time=cdk_peer.LAMBDA_TIME_LIMIT),
}


def releases(seeds: range) -> Json:
    return {
        tool: released([DRAINERS[tool](fleets.scale_in(), seed) for seed in seeds]) for tool in ("changeover", "cdk")
    }


def drains() -> Json:
    def killed(drain: Callable[[Scenario, int], Json]) -> Json:
        counts = {it.name: drain(it, 1)["tasks"]["killed"] for it in fleets.drains()}
        where = {name: count for name, count in counts.items() if count}
        return {"scenarios": len(counts), "killed": sum(counts.values()), "killed_in": where}

    return {tool: killed(drain) for tool, drain in DRAINERS.items()}


def faults(seeds: range) -> Json:
    """A run in which a task is killed or a promise broken ends the benchmark."""

    def run(scenario: Scenario, seed: int) -> Json:
        result = simulate(scenario, seed).result
        [rollout] = result["rollouts"]
        serving = result["groups"]["web"]["lowest_serving"]
        return {"outcome": rollout["outcome"], "seconds": rollout["seconds"], "lowest_serving": serving}

    scenarios = map(fleets.troubled, (0, 0.025, 0.05, 0.1, 0.15, 0.2))
    return {it.name: [run(it, seed) for seed in seeds] for it in scenarios}
