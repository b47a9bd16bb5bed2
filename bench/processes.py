"""Runs a function as a real process, behind Lambda's runtime interface on a loopback port."""

import json
import os
import queue
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cloud import Cloud, Json

FUNCTIONS = Path(os.environ["FUNCTIONS"]).resolve()
# A turn over 2,000 instances shares ECS's rate with the simulator's own planner, and starts again if that saves first.
PATIENCE_SECONDS = 900


class Function:
    def __init__(self) -> None:
        self.events: queue.Queue[Json | None] = queue.Queue()
        self.replies: queue.Queue[tuple[str, bytes]] = queue.Queue()
        self.pid = 0

    def invoke(self, event: Json, meanwhile: Callable[[float], None] = lambda _: None) -> Any:
        self.events.put(event)
        for _ in range(PATIENCE_SECONDS * 20):
            try:
                path, body = self.replies.get(timeout=0.05)
            except queue.Empty:
                meanwhile(0.05)
                continue
            if not path.endswith("/response"):
                raise RuntimeError(f"the function failed: {body.decode()}")
            return json.loads(body)
        raise TimeoutError("the function did not reply")

    def cpu_seconds(self) -> float:
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9


def interface(function: Function) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # The function is killed when it has been measured.
            with suppress(ConnectionError):
                super().handle()

        def reply(self, status: int, body: bytes, headers: dict[str, str]) -> None:
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            if (event := function.events.get()) is None:
                self.close_connection = True
                return
            headers = {
                "Content-Type": "application/json",
                "Lambda-Runtime-Aws-Request-Id": "1",
                "Lambda-Runtime-Deadline-Ms": str(int(time.time() + PATIENCE_SECONDS) * 1000),
                "Lambda-Runtime-Invoked-Function-Arn": "arn:aws:lambda:us-east-1:123456789012:function:bench",
            }
            self.reply(200, json.dumps(event).encode(), headers)

        def do_POST(self) -> None:
            function.replies.put((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.reply(202, b"", {})

        def log_message(self, *_: Any) -> None:
            pass

    return Handler


@contextmanager
def running(command: list[str], environment: dict[str, str], folder: Path | None = None) -> Iterator[Function]:
    function = Function()
    with ThreadingHTTPServer(("127.0.0.1", 0), interface(function)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        runtime = {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{server.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": "bench",
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128",
        }
        variables = os.environ | runtime | environment
        with subprocess.Popen(command, env=variables, cwd=folder, stdout=subprocess.DEVNULL) as process:
            function.pid = process.pid
            try:
                yield function
            finally:
                process.kill()
                process.wait()
                function.events.put(None)
                server.shutdown()


def outputs(cloud: Cloud) -> dict[str, str]:
    [stack] = cloud.client("cloudformation").describe_stacks(StackName="changeover")["Stacks"]
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def deployed(name: str, cloud: Cloud) -> tuple[list[str], dict[str, str]]:
    """The command and environment of one of changeover's functions, as part of the served stack."""
    names = {"CHANGEOVER" + re.sub("(?=[A-Z])", "_", key).upper(): value for key, value in outputs(cloud).items()}
    return [str(FUNCTIONS / "handlers/bootstrap")], cloud.environment | names | {"_HANDLER": name}
