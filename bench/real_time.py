"""The measures that are taken in real time and memory, and so depend on the machine."""

import json
import subprocess

import fleets
from cloud import ROOT, Json, Scenario, peak_megabytes, served, simulate
from processes import deployed, outputs, running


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
