"""Rolls out a bad image with Ansible while CDK's hook drains. Neither rolls back, so this plays the operator too."""

import json
import math
import random
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import ansible_peer
import cdk_peer
from cloud import Cloud, Json, Scenario, served
from fleets import seconds

# From the first missing task until the operator has stopped the play and started one with the old version.
REACTION = 300
# What changeover's default comes to for 30 instances.
BATCH = 3
MOST_PLAYS = 10
# For ECS to get over its back-off from failed starts.
AFTERWARDS = 1800


class Operator:
    def __init__(self, cloud: Cloud, functions: cdk_peer.Lambda) -> None:
        self.cloud, self.functions = cloud, functions
        self.checked = 0.0
        self.alarmed = math.inf

    def is_alarmed(self) -> bool:
        now = self.cloud.clock.now
        if now >= self.checked + 1 and self.alarmed == math.inf:
            self.checked = now
            if any(it["lost_task_seconds"] for it in self.cloud.result()["services"].values()):
                self.alarmed = now + REACTION
        return now >= self.alarmed

    def play(self, arguments: Json, *, watches: bool) -> bool:
        """Returns whether the play succeeded. Its sleeps come here, so that the hook's functions run meanwhile."""
        clock, functions = self.cloud.clock, self.functions

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                functions.serve(until=float(self.path.rsplit("/", 1)[1]))
                self.send_response(200)
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(json.dumps({"seconds": clock.now, "over": clock.is_over, "messages": []}).encode())

            def log_message(self, *_: Any) -> None:
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            server.timeout = 0.05
            with ansible_peer.playing(self.cloud, arguments, f"http://127.0.0.1:{server.server_port}") as play:
                while play.poll() is None and not (watches and self.is_alarmed()):
                    server.handle_request()
                return play.returncode == 0


def going_back(cloud: Cloud, good: Json) -> Json:
    """Names the bad instances. Told to replace all, the module would take good ones too."""
    instances = ansible_peer.read_group(cloud)["Instances"]
    bad = (it for it in instances if it["LaunchTemplate"]["Version"] != good["launch_template"]["version"])
    # CDK's hook holds an instance that never joined for as long as the module's default timeout.
    named = {"replace_instances": [it["InstanceId"] for it in bad], "wait_timeout": 1800}
    return {key: value for key, value in good.items() if key != "replace_all_instances"} | named


def roll(scenario: Scenario, seed: int) -> Json:
    """The operator goes back as soon as the play ends, however it ends, or five minutes after a task goes missing."""
    random.seed(seed)
    with served(scenario, seed, with_changeover=False) as cloud, cdk_peer.deployed(cloud, scenario) as functions:
        good, operator = ansible_peer.arguments(cloud, BATCH), Operator(cloud, functions)
        functions.serve(until=seconds(scenario.table["event"][0]["at"]))
        operator.play(ansible_peer.arguments(cloud, BATCH), watches=True)
        if not any(operator.play(going_back(cloud, good), watches=False) for _ in range(MOST_PLAYS)):
            raise RuntimeError(f"Ansible could not go back from {scenario.name} with seed {seed}")
        functions.serve(until=cloud.clock.now + AFTERWARDS)
        return cloud.result()
