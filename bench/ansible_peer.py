"""Rolls a group with Ansible's `autoscaling_group` module."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cloud import ROOT, Json, Scenario, served
from fleets import seconds


def roll(scenario: Scenario, seed: int) -> Json:
    """Ansible starts at the moment of the new image, and none of its own CPU time counts."""
    [spec], [update] = scenario.table["group"], scenario.table["event"]
    with served(scenario, seed, with_changeover=False) as cloud, tempfile.TemporaryDirectory() as folder:
        cloud.clock.sleep(seconds(update["at"]))
        [group] = cloud.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
        arguments = {
            "name": spec["name"],
            "launch_template": {"launch_template_id": group["LaunchTemplate"]["LaunchTemplateId"]},
            "min_size": group["MinSize"],
            "max_size": group["MaxSize"],
            "desired_capacity": group["DesiredCapacity"],
            # Without these two it would not keep the capacity that changeover keeps.
            "health_check_type": "ELB",
            "suspend_processes": ["AZRebalance"],
            "replace_all_instances": True,
            "replace_batch_size": int(spec["tags"]["changeover:batch"]),
        }
        play = {
            "hosts": "localhost",
            "gather_facts": False,
            "vars": {"ansible_python_interpreter": sys.executable},
            "environment": cloud.environment | {"PYTHONPATH": f"{ROOT}/bench/ansible_site:{ROOT}/bench"},
            "tasks": [{"amazon.aws.autoscaling_group": arguments}],
        }
        playbook = Path(folder, "roll.json")
        playbook.write_text(json.dumps([play]), encoding="utf-8")
        done = subprocess.run(
            ["ansible-playbook", "--inventory=localhost,", "--connection=local", playbook],
            env=os.environ | cloud.environment | {"ANSIBLE_HOME": folder, "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"Ansible failed on {scenario.name} with seed {seed}:\n{done.stdout}{done.stderr}")
        cloud.clock.advance(0)
        cloud.clock.sleep(600)
        return cloud.result()
