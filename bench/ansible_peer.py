"""Rolls a group with Ansible's `autoscaling_group` module."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cloud import ROOT, Cloud, Json, Scenario, served
from fleets import seconds


def read_group(cloud: Cloud) -> Json:
    [group] = cloud.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    return dict(group)


def arguments(cloud: Cloud, batch: int) -> Json:
    """For the group as it is now, and the template version that it launches."""
    group = read_group(cloud)
    template = group["LaunchTemplate"]
    return {
        "name": group["AutoScalingGroupName"],
        "launch_template": {"launch_template_id": template["LaunchTemplateId"], "version": template["Version"]},
        "min_size": group["MinSize"],
        "max_size": group["MaxSize"],
        "desired_capacity": group["DesiredCapacity"],
        # Without these two it would not keep the capacity that changeover keeps.
        "health_check_type": "ELB",
        "suspend_processes": ["AZRebalance"],
        "replace_all_instances": True,
        "replace_batch_size": batch,
    }


@contextmanager
def playing(cloud: Cloud, module_arguments: Json, clock_url: str) -> Iterator["subprocess.Popen[str]"]:
    """None of Ansible's own CPU time counts. A play that has not ended by the end of the block is killed."""
    environment = cloud.environment | {"BENCH_CLOCK_URL": clock_url}
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "vars": {"ansible_python_interpreter": sys.executable},
        "environment": environment | {"PYTHONPATH": f"{ROOT}/bench/ansible_site:{ROOT}/bench"},
        "tasks": [{"amazon.aws.autoscaling_group": module_arguments}],
    }
    with tempfile.TemporaryDirectory() as folder:
        playbook = Path(folder, "roll.json")
        playbook.write_text(json.dumps([play]), encoding="utf-8")
        with subprocess.Popen(
            ["ansible-playbook", "--inventory=localhost,", "--connection=local", playbook],
            env=os.environ | environment | {"ANSIBLE_HOME": folder, "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def roll(scenario: Scenario, seed: int) -> Json:
    """Ansible starts at the moment of the new image."""
    [spec], [update] = scenario.table["group"], scenario.table["event"]
    with served(scenario, seed, with_changeover=False) as cloud:
        cloud.clock.sleep(seconds(update["at"]))
        with playing(cloud, arguments(cloud, int(spec["tags"]["changeover:batch"])), cloud.url) as play:
            output, _ = play.communicate()
        if play.returncode:
            raise RuntimeError(f"Ansible failed on {scenario.name} with seed {seed}:\n{output}")
        cloud.clock.advance(0)
        cloud.clock.sleep(600)
        return cloud.result()
