"""Running a scenario in the simulator, by itself or served on a clock that its callers move."""

import json
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import boto3
from clock import Clock

Json = dict[str, Any]
Result = TypeVar("Result")

ROOT = Path(__file__).resolve().parents[1]
CHANGEOVER = Path(os.environ["CHANGEOVER"]).resolve()


@dataclass(frozen=True)
class Scenario:
    name: str
    text: str

    @staticmethod
    def read(path: Path) -> "Scenario":
        return Scenario(path.stem, path.read_text(encoding="utf-8"))

    @property
    def table(self) -> Json:
        return tomllib.loads(self.text)


@dataclass(frozen=True)
class Run:
    result: Json
    seconds: float
    megabytes: float


@contextmanager
def started(scenario: Scenario, seed: int, *flags: str) -> Iterator["subprocess.Popen[str]"]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scenario.toml")
        file.write_text(scenario.text, encoding="utf-8")
        command = [str(CHANGEOVER), "simulate", str(file), "--json", "--seed", str(seed), *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()


def peak_megabytes(pid: int) -> float:
    """Zero once the process has ended. getrusage would count the memory of the Python that started it."""
    return max(map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())), default=0) / 1024


def simulate(scenario: Scenario, seed: int = 1) -> Run:
    """Runs changeover, and takes the simulator's own time and peak memory."""
    began, megabytes, output = time.perf_counter(), 0.0, None
    with started(scenario, seed) as process:
        while output is None:
            megabytes = max(megabytes, peak_megabytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.05)
    if process.returncode:
        raise RuntimeError(f"changeover misses an expectation of {scenario.name} with seed {seed}")
    return Run(json.loads(output), time.perf_counter() - began, megabytes)


class Cloud:
    def __init__(self, url: str) -> None:
        self.clock = Clock(url)
        self.environment = {"AWS_ENDPOINT_URL": url}
        self.url = url

    def client(self, service: Any) -> Any:
        return boto3.client(service, endpoint_url=self.url)

    def result(self) -> Json:
        return self.clock.ask("GET", "/result")


@contextmanager
def served(scenario: Scenario, seed: int = 1, *, with_changeover: bool) -> Iterator[Cloud]:
    with started(scenario, seed, "--serve", "--stepped", *([] if with_changeover else ["--no-functions"])) as process:
        assert process.stdout
        url = process.stdout.readline().strip()
        if not url:
            raise RuntimeError(f"the simulator did not serve {scenario.name}")
        yield Cloud(url)


def in_parallel(work: Callable[..., Result], cases: Iterable[tuple[Any, ...]]) -> list[Result]:
    """In processes, since a peer takes over its process's clock. The results keep their order."""
    with multiprocessing.Pool() as pool:
        return pool.starmap(work, cases, chunksize=1)
