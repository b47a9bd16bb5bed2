"""try-it.sh's experiments, run with the AWS CLI against the simulator, tell each reading from its opposite."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from servers import ROOT, aimed_at, simulator

SCENARIO = """
until = "24h"
group = [{{ name = "web", desired = 2, cluster = "prod", boot = "5s" }}]
service = [{{ name = "api", cluster = "prod", count = 2, start = "1s", protected = "24h" }}]
task = [{{ family = "slow", on = "web/1", runs = "forever", stop = "4m" }}]

[aws]
protection-holds-drain = {0}
frees-at-stop-request = {0}
replace-while-draining = {0}
busy-refuses-termination = {0}
decrement-again = {0}
"""
# The simulator's tasks come from its scenario, protection included.
SCRIPT = """
set -euo pipefail
group=web cluster=prod service=api
source infra/examples/observations.sh
sleep() { command sleep "$(($1 < 30 ? $1 : 30))e-1"; }
aws() { [[ $2 == update-task-protection ]] || command aws "$@"; }
start_slow_task() { aws ecs list-tasks --cluster prod --family slow --query 'taskArns[0]' --output text; }
observe stale_reads draining slow_stop replacement launch_hook second_decrement
"""


def answers(folder, reading):
    scenario = folder / f"{reading}.toml"
    scenario.write_text(SCENARIO.format(reading))
    with simulator(scenario, "--speed", "10") as url:
        done = subprocess.run(["bash", "-c", SCRIPT], env=aimed_at(url), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "Not seen" not in done.stdout, done.stdout + done.stderr
    return [line.split("? ")[1] for line in done.stdout.splitlines()]


def test_each_answer_follows_the_simulators_reading(tmp_path):
    with ThreadPoolExecutor() as pool:
        true, false = pool.map(lambda reading: answers(tmp_path, reading), ["true", "false"])
    assert true == ["0 of 5", "yes", "yes", "yes", "yes", "no", "yes", "yes", "yes", "yes"]
    assert false == ["0 of 5", "yes", "yes", "no", "no", "yes", "no", "no", "no"]
