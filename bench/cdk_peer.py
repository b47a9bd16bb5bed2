"""Drains with CDK's hook. This plays Lambda and SNS, with the settings that CDK's construct gives them."""

import heapq
import io
import itertools
import json
import math
import os
import random
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from clock import take_over
from cloud import Cloud, Json, Scenario, served
from greenlet import getcurrent, greenlet

FOLDER = Path(os.environ["CDK_HOOK"])
DEFAULT_DRAIN_TIME = 300
LAMBDA_TIME_LIMIT = 900
WAITS_BEFORE_ATTEMPTS = (0, 60, 120)


class TimedOut(BaseException):
    """No `except Exception` in a handler outlives Lambda's time limit."""


class Lambda:
    """Runs invocations side by side in simulated time. Each has the thread until it sleeps or calls AWS."""

    def __init__(self, cloud: Cloud, handle: Callable[[Json], None], timeout: float) -> None:
        self.clock, self.handle, self.timeout = cloud.clock, handle, timeout
        self.agenda: list[tuple[float, int, greenlet]] = []
        self.serials = itertools.count()
        self.deadlines: dict[greenlet, float] = {}
        self.scheduler = getcurrent()

    def plan(self, at: float, invocation: greenlet) -> None:
        heapq.heappush(self.agenda, (round(at, 3), next(self.serials), invocation))

    def sleep(self, seconds: float) -> None:
        wake, deadline = self.clock.now + seconds, self.deadlines.get(getcurrent(), float("inf"))
        self.plan(min(wake, deadline), getcurrent())
        self.scheduler.switch()
        if wake > deadline:
            raise TimedOut

    def attempt(self, message: Json) -> None:
        for wait in WAITS_BEFORE_ATTEMPTS:
            self.sleep(wait)
            self.deadlines[getcurrent()] = self.clock.now + self.timeout
            try:
                return self.handle(message)
            except (Exception, TimedOut):
                continue
            finally:
                del self.deadlines[getcurrent()]

    def serve(self, until: float = math.inf) -> None:
        with take_over(self.clock, self.sleep), redirect_stdout(io.StringIO()):
            while not self.clock.is_over and self.clock.now < until:
                due = self.agenda[0][0] if self.agenda else self.clock.now + 60
                for message in self.clock.advance(min(due, until)):
                    if "sns" in message:
                        self.plan(self.clock.now, greenlet(lambda sns=message["sns"]: self.attempt(sns)))
                while self.agenda and self.agenda[0][0] <= self.clock.now:
                    heapq.heappop(self.agenda)[2].switch()


def sns_event(message: Json) -> Json:
    return {"Records": [{"EventSource": "aws:sns", "Sns": message}]}


@contextmanager
def deployed(cloud: Cloud, scenario: Scenario, drain_time: int = DEFAULT_DRAIN_TIME) -> Iterator[Lambda]:
    """Gives each ECS group the hook and its function."""
    clusters = {group["name"]: group["cluster"] for group in scenario.table["group"] if "cluster" in group}
    for group in clusters:
        cloud.client("autoscaling").put_lifecycle_hook(
            AutoScalingGroupName=group,
            # The result's `drains` times the hook of this name.
            LifecycleHookName="changeover-drain",
            LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
            HeartbeatTimeout=drain_time,
            DefaultResult="CONTINUE",
            NotificationTargetARN="arn:aws:sns:us-east-1:123456789012:drain",
            RoleARN="arn:aws:iam::123456789012:role/drain",
        )
    with patch.dict(os.environ, cloud.environment):
        handler = runpy.run_path(str(FOLDER / "index.py"))["lambda_handler"]

        def handle(message: Json) -> None:
            # CDK deploys a function for each group.
            os.environ["CLUSTER"] = clusters[json.loads(message["Message"])["AutoScalingGroupName"]]
            handler(sns_event(message), None)

        yield Lambda(cloud, handle, min(drain_time + 10, LAMBDA_TIME_LIMIT))


def drain(scenario: Scenario, seed: int, drain_time: int = DEFAULT_DRAIN_TIME) -> Json:
    random.seed(seed)
    with served(scenario, seed, with_changeover=False) as cloud, deployed(cloud, scenario, drain_time) as functions:
        functions.serve()
        return cloud.result()
