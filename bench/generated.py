"""The generated scenarios, each of which checks every promise."""

import json
import subprocess
from pathlib import Path

from cloud import CHANGEOVER, Json

COUNTS = {"mixed": 10_000, "stale": 200, "staler": 200, "upkeep": 200, "flawed": 1000, "noisy": 700, "tight": 100}


def generated(out: Path) -> Json:
    """A seed that fails is reported, and its scenario is left in `out`."""

    def run(kind: str, count: int) -> Json:
        summary = out / "seeds" / kind / "summary.json"
        summary.unlink(missing_ok=True)
        subprocess.run([CHANGEOVER.with_name("seeds"), "run", f"1..{count}", "--kind", kind, "--out", summary.parent])
        return dict(json.loads(summary.read_text(encoding="utf-8")))

    return {kind: run(kind, count) for kind, count in COUNTS.items()}
