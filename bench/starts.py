"""What it takes each tool's functions, as new processes and over HTTPS, to release one empty instance."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import cdk_peer
import tls
from cloud import Cloud, Json, Scenario, peak_megabytes, served
from processes import deployed, running

STARTS = 11
# changeover lists an instance's tasks a second time, when a stale listing has had this long to catch up.
SECOND_LISTING = 13
EMPTY_INSTANCE = Scenario(
    "an empty instance",
    """
event = [{ at = "1s", do = "terminate", instance = "web/1" }]
group = [{ name = "web", desired = 2, cluster = "prod", tags = { "changeover:mode" = "drain" } }]
""",
)


def hook_message(cloud: Cloud) -> Json:
    """The clock stops as the message arrives, so the simulator's own function gets no further with it."""
    ecs = cloud.client("ecs")
    hosts = ecs.list_container_instances(cluster="prod")["containerInstanceArns"]
    # CDK's hook would otherwise sleep for 10 s.
    ecs.update_container_instances_state(cluster="prod", containerInstances=hosts, status="DRAINING")
    while not cloud.clock.is_over:
        for message in cloud.clock.advance(3600):
            if "EC2InstanceId" in message.get("sns", {}).get("Message", ""):
                return dict(message["sns"])
    raise RuntimeError("no hook fired")


def start(command: list[str], environment: dict[str, str], event: Json, folder: Path | None = None) -> Json:
    began = time.perf_counter()
    with running(command, environment, folder) as function:
        function.invoke(event)
        return {
            "milliseconds": (time.perf_counter() - began) * 1000,
            "cpu_milliseconds": function.cpu_seconds() * 1000,
            "megabytes": peak_megabytes(function.pid),
        }


@contextmanager
def releasing(tool: str) -> Iterator[Callable[[], Json]]:
    """Starts the first function. What it gives starts any other, and adds the figures up."""
    with served(EMPTY_INSTANCE, with_changeover=True) as cloud, tls.in_front_of(cloud.url) as https:
        message = hook_message(cloud)

        def ours(name: str, event: Json) -> Json:
            command, environment = deployed(name, cloud)
            return start(command, environment | https, event)

        if tool == "cdk":
            command = [sys.executable, "-m", "awslambdaric", "index.lambda_handler"]
            environment = cloud.environment | {"CLUSTER": "prod"} | https
            starts = [start(command, environment, cdk_peer.sns_event(message), cdk_peer.FOLDER)]
        else:
            starts = [ours("lifecycle-hook", cdk_peer.sns_event(message))]
        due = time.monotonic() + SECOND_LISTING

        def finish() -> Json:
            if tool != "cdk":
                time.sleep(max(0, due - time.monotonic()))
                detail = {"instance": json.loads(message["Message"])["EC2InstanceId"]}
                starts.append(
                    ours("drain-events", {"source": "changeover", "detail-type": "Look Again", "detail": detail})
                )
            if cloud.result()["drains"]["released"] != 1:
                raise RuntimeError(f"{tool} did not release the instance")
            times = {key: sum(it[key] for it in starts) for key in ("milliseconds", "cpu_milliseconds")}
            return times | {"megabytes": max(it["megabytes"] for it in starts), "processes": len(starts)}

        yield finish


def cold_starts() -> Json:
    """In turns, and after one round that fills the disk cache and compiles the Python."""
    tools = ("changeover", "cdk")
    with ExitStack() as stack:
        begun = [{tool: stack.enter_context(releasing(tool)) for tool in tools} for _ in range(STARTS + 1)]
        rounds = [{tool: finish() for tool, finish in it.items()} for it in begun][1:]
    return {tool: {key: median(it[tool][key] for it in rounds) for key in rounds[0][tool]} for tool in tools}
