"""The served simulator and MiniStack, each on a loopback port for as long as a block lasts."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import cache
from http.server import HTTPServer
from pathlib import Path

import boto3
from botocore.config import Config

ROOT = Path(__file__).resolve().parents[2]
# The release archive, unpacked outside the checkout.
UNPACKED = Path(os.environ.get("UNPACKED", ROOT))
RELEASE = UNPACKED / "dist"
CHANGEOVER = os.environ.get("CHANGEOVER", str(ROOT / "target/debug/changeover"))
# MiniStack takes a key of twelve digits as the account, and this is the simulator's.
ACCOUNT = "123456789012"

session = cache(lambda: boto3.Session(ACCOUNT, "test", region_name="us-east-1"))


def client(service, url, **options):
    config = Config(retries={"total_max_attempts": 1}, proxies={}, **options)
    return session().client(service, endpoint_url=url, config=config)


def open_url(request):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)


def result(url):
    return json.load(open_url(f"{url}/result"))


def until(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} took more than {seconds} s"
        time.sleep(0.1)
    return value


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            # The whole group, since MiniStack's functions are its children.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def simulator(scenario, *flags):
    command = [CHANGEOVER, "simulate", scenario, "--serve", "--json", *flags]
    with running(command, stdout=subprocess.PIPE) as process:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), "the simulator did not start"
        yield url


@contextmanager
def serving(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def aimed_at(url, **services):
    """An environment in which every AWS call goes to `url`, but for the services named."""
    endpoints = {f"AWS_ENDPOINT_URL_{name}": own for name, own in services.items()}
    return os.environ | endpoints | {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": ACCOUNT}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def ministack(folder, **services):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    settings = {"BIND_HOST": "127.0.0.1", "GATEWAY_PORT": str(port), "SFTP_ENABLED": "0", "IOT_MTLS_ENABLED": "0"}
    environment = aimed_at(url, **services) | settings | {"TMPDIR": str(folder), "MINISTACK_HOST": "127.0.0.1"}

    def listens():
        assert process.poll() is None, f"MiniStack ended. See {log.name}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        open(folder / "ministack.log", "w") as log,
        running(["ministack"], env=environment, cwd=folder, stdout=log, stderr=log) as process,
    ):
        until("starting MiniStack", listens)
        yield url
