"""The least time in which any tool could replace a group within the same budgets."""

import heapq

from cloud import Json
from fleets import seconds

LAUNCH_DELAY = 10
ECS_REACTION = 2


def least_time(boots: list[float], batch: int, drain: float) -> float:
    """For a scheduler that sees everything at once, acts in no time, proves nothing and launches nothing in vain.

    It surges by `batch`, and takes an old instance out as soon as a new one serves and one of `batch` drain slots is
    free. Doing either later can only delay what follows. `boots` are in the order of launch.
    """
    serving = sorted(LAUNCH_DELAY + boot for boot in boots[:batch])
    slots = [0.0] * batch
    successors = iter(boots[batch:])
    while serving:
        taken = max(heapq.heappop(serving), heapq.heappop(slots))
        heapq.heappush(slots, taken + drain)
        if (boot := next(successors, None)) is not None:
            heapq.heappush(serving, taken + LAUNCH_DELAY + boot)
    return max(slots)


def limit(scenario: Json, result: Json, *, waits_for_daemons: bool = True) -> float:
    """With the boots that this run drew."""
    [group] = scenario["group"]
    batch, boots = int(group["tags"]["changeover:batch"]), result["groups"][group["name"]]["boot_seconds"]
    boots = boots[: group["desired"]]
    if "cluster" not in group:
        return least_time(boots, batch, seconds(group["deregistration"]))

    def longest(daemon: bool, *stages: str) -> float:
        services = [service for service in scenario["service"] if service.get("daemon", False) == daemon]
        return max((sum(seconds(service[stage]) for stage in stages) for service in services), default=0)

    # A task stops once its successor is healthy, and daemons stop last.
    drain = ECS_REACTION + longest(False, "start", "deregistration", "stop") + longest(True, "stop")
    gate = longest(True, "start") if waits_for_daemons else 0
    return least_time([boot + gate for boot in boots], batch, drain)
