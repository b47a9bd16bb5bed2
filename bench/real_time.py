"""The measures that are taken in real time and memory, and so depend on the machine."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import cdk_peer
import fleets
import tls
from cloud import ROOT, Cloud, Json, Scenario, peak_megabytes, served, simulate
from processes import deployed, outputs, running

STARTS = 11


def empty_instance() -> Scenario:
    """CDK's hook replies only when the drain is over. For an empty instance, neither function has to wait."""
    text = """
event = [{ at = "1s", do = "terminate", instance = "web/1" }]
group = [{ name = "web", desired = 2, cluster = "prod", tags = { "changeover:mode" = "drain" } }]
"""
    return Scenario("an empty instance", text)


def hook_event(cloud: Cloud) -> Json:
    """The clock stops as the message arrives, so the simulator's own function gets no further with it."""
    ecs = cloud.client("ecs")
    hosts = ecs.list_container_instances(cluster="prod")["containerInstanceArns"]
    ecs.update_container_instances_state(cluster="prod", containerInstances=hosts, status="DRAINING")
    while not cloud.clock.is_over:
        for message in cloud.clock.advance(3600):
            if "EC2InstanceId" in message.get("sns", {}).get("Message", ""):
                return cdk_peer.sns_event(message["sns"])
    raise RuntimeError("no hook fired")


def cold_start(tool: str) -> Json:
    with served(empty_instance(), with_changeover=True) as cloud, tls.in_front_of(cloud.url) as https:
        event = hook_event(cloud)
        folder: Path | None = None
        command, environment = deployed("lifecycle-hook", cloud)
        if tool == "cdk":
            command, folder = [sys.executable, "-m", "awslambdaric", "index.lambda_handler"], cdk_peer.FOLDER
            environment = cloud.environment | {"CLUSTER": "prod"}
        before = len(cloud.result()["outside_writes"])
        began = time.perf_counter()
        with running(command, environment | https, folder) as function:
            function.invoke(event)
            figures = {
                "milliseconds": (time.perf_counter() - began) * 1000,
                "cpu_milliseconds": function.cpu_seconds() * 1000,
                "megabytes": peak_megabytes(function.pid),
            }
        if len(cloud.result()["outside_writes"]) == before:
            raise RuntimeError(f"{tool} did nothing about the hook")
        return figures


def cold_starts() -> Json:
    """In turns, and after one start each that fills the disk cache and compiles the Python."""
    tools = ("changeover", "cdk")
    rounds = [{tool: cold_start(tool) for tool in tools} for _ in range(STARTS + 1)][1:]
    return {tool: {key: median(it[tool][key] for it in rounds) for key in rounds[0][tool]} for tool in tools}


def planning(scenario: Scenario) -> Json:
    """The real `batch-step` takes a turn each minute in a rollout that the simulator is running."""
    with served(scenario, with_changeover=True) as cloud:
        machine = outputs(cloud)["RolloutMachine"]
        cloud.clock.sleep(30)
        turns = []
        with running(*deployed("batch-step", cloud)) as function:
            for _ in range(6):
                cloud.clock.sleep(60)
                [execution] = cloud.client("stepfunctions").list_executions(stateMachineArn=machine)["executions"]
                event = {"task": "plan", "state": {"group": "web"}, "execution": {"Name": execution["name"]}}
                before = function.cpu_seconds()
                # ECS's rate limits refill only as the clock moves.
                status = function.invoke(event, cloud.clock.sleep)["status"]
                turns.append((function.cpu_seconds() - before, status))
            seconds, status = max(turns)
            return {"cpu_milliseconds": seconds * 1000, "megabytes": peak_megabytes(function.pid), "status": status}


def sweeping(scenario: Scenario) -> Json:
    with served(scenario, with_changeover=True) as cloud, running(*deployed("sweeper", cloud)) as function:
        function.invoke({}, cloud.clock.sleep)
        return {"cpu_milliseconds": function.cpu_seconds() * 1000, "megabytes": peak_megabytes(function.pid)}


def functions() -> Json:
    clusters = [fleets.cluster(instances, instances // 10, api_tasks_each=8) for instances in (100, 1000, 2000)]
    return {f"batch-step, {it.name}": planning(it) for it in clusters} | {
        f"sweeper, {it.name}": sweeping(it) for it in map(fleets.idle, (10, 100, 500))
    }


def decision() -> Json:
    command = ["cargo", "bench", "--quiet", "--locked", "--bench", "decide"]
    return dict(json.loads(subprocess.check_output(command, cwd=ROOT)))


def simulator() -> Json:
    runs = {it.name: simulate(it) for it in (fleets.cluster(100, 10), fleets.thousand())}
    return {name: {"seconds": run.seconds, "megabytes": run.megabytes} for name, run in runs.items()}
