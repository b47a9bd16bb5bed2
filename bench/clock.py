"""Puts Python code on the clock of a simulator that is served with --stepped."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from http.client import HTTPConnection
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from botocore.httpsession import URLLib3Session

# What the simulator charges changeover for a call.
CALL_SECONDS = 0.05


class Clock:
    def __init__(self, url: str) -> None:
        self.connection = HTTPConnection(urlsplit(url).netloc)
        self.now = 0.0
        self.is_over = False
        self.advance(0)

    def ask(self, method: str, path: str) -> dict[str, Any]:
        self.connection.request(method, path)
        return dict(json.load(self.connection.getresponse()))

    def advance(self, to: float) -> list[dict[str, Any]]:
        """Stops early when the fleet sends messages, and returns those."""
        reply = self.ask("POST", f"/advance/{to:.3f}")
        self.now, self.is_over = reply["seconds"], reply["over"]
        return list(reply["messages"])

    def sleep(self, seconds: float) -> None:
        until = round(self.now + seconds, 3)
        while self.advance(until):
            pass
        if self.now < until:
            raise TimeoutError("the scenario has reached its `until`")


def take_over(clock: Clock, sleep: Callable[[float], None]) -> ExitStack:
    """Until the result is closed, time passes only in `sleep`, and each AWS call takes its time."""
    send, epoch = URLLib3Session.send, time.time()

    def slow_send(session: URLLib3Session, request: Any) -> Any:
        sleep(CALL_SECONDS / 2)
        reply = send(session, request)
        sleep(CALL_SECONDS / 2)
        return reply

    patches = ExitStack()
    patches.enter_context(patch("time.sleep", sleep))
    patches.enter_context(patch("time.time", lambda: epoch + clock.now))
    patches.enter_context(patch.object(URLLib3Session, "send", slow_send))
    return patches
