"""The examples that no tool can check offline: try-it.sh runs against stand-ins, and Pulumi against its mocks."""

import base64
import os
import runpy
import subprocess

import pulumi
import pytest
from servers import ROOT

EXAMPLES = ROOT / "infra/examples"
STAND_IN = """#!/bin/sh
call="${0##*/} $*"
echo "$call" >> calls
case $call in
  *"$FAILS"*) echo "$ERROR" >&2; exit 254 ;;
  *"describe-stacks --stack-name changeover") [ -n "$DEPLOYED" ] || { echo "Stack does not exist" >&2; exit 254; } ;;
  *describe-instance-type-offerings*Values=t3.small*) printf 'us-east-1a\\tus-east-1b\\n' ;;
  *describe-subnets*availability-zone,Values=us-east-1a,us-east-1b\\ *) printf 'subnet-1\\tsubnet-2\\n' ;;
  *describe-subnets*) printf 'subnet-e\\tsubnet-1\\tsubnet-2\\n' ;;
  *OutputKey*) echo example ;;
  *Revision=2) [ -n "$STUCK" ] || touch rolled ;;
  *describe-auto-scaling-groups*) [ -e rolled ] && echo i-3 i-4 || echo i-1 i-2 ;;
esac
"""


@pytest.fixture
def try_it(tmp_path):
    for tool in ("aws", "sam", "changeover", "sleep"):
        (tmp_path / tool).write_text(STAND_IN)
        (tmp_path / tool).chmod(0o755)
    (tmp_path / "template.yaml").touch()

    def run(*arguments, answer="y\n", flags=("--roll-only",), **variables):
        environment = {"PATH": f"{tmp_path}:{os.defpath}", "RELEASE": str(tmp_path), "FAILS": "never"} | variables
        command = [EXAMPLES / "try-it.sh", *flags, *arguments]
        done = subprocess.run(command, input=answer, env=environment, cwd=tmp_path, capture_output=True, text=True)
        calls = (tmp_path / "calls").read_text().splitlines()
        deleted = [call.split()[-1].rstrip("-0123456789") for call in calls if " delete-stack " in call]
        return done, [call for call in calls if " deploy " in call], deleted

    return run


def test_try_it_deploys_rolls_and_deletes_the_example_before_changeover(try_it):
    done, deployed, deleted = try_it()
    assert done.returncode == 0, done.stderr
    assert deployed[0].startswith("sam ") and deployed[2].endswith("Subnets=subnet-1,subnet-2 Revision=2")
    assert deleted == ["changeover-try", "changeover"]


def test_try_it_says_what_it_could_not_see_and_goes_on(try_it):
    done, _, deleted = try_it(flags=(), FAILS="aws ecs list-tasks")
    assert (done.returncode, deleted) == (0, ["changeover-try", "changeover"])
    assert "launch template back? yes" in done.stdout and "Not seen: draining\n" in done.stdout
    assert done.stdout.count("?") == 2 and done.stdout.count("Not seen") == 5


def test_try_it_takes_named_subnets_only_in_zones_that_have_the_instance_type(try_it):
    done, deployed, _ = try_it("subnet-1,subnet-e")
    assert "subnet-e is not in a zone that has t3.small" in done.stderr and deployed == []
    done, deployed, _ = try_it("subnet-2", "subnet-1")
    assert deployed[2].endswith("Subnets=subnet-2,subnet-1 Revision=2"), done.stderr


def test_try_it_keeps_a_changeover_that_was_there(try_it):
    done, deployed, deleted = try_it(DEPLOYED="yes")
    assert (done.returncode, len(deployed), deleted) == (0, 2, ["changeover-try"])


@pytest.mark.parametrize(
    "options", [{"answer": ""}, {"answer": "no\n"}, {"FAILS": "describe-stacks", "ERROR": "Denied"}]
)
def test_try_it_makes_nothing_unless_it_may_and_knows_what_is_there(try_it, options):
    done, deployed, deleted = try_it(**options)
    assert (done.returncode, deployed, deleted) == (1, [], [])


@pytest.mark.parametrize(
    "trouble", [{"FAILS": "Revision=1"}, {"FAILS": "Revision=2"}, {"STUCK": "yes"}, {"FAILS": "wait"}]
)
def test_try_it_fails_and_still_cleans_up(try_it, trouble):
    done, _, deleted = try_it(**trouble)
    assert done.returncode != 0 and deleted == ["changeover-try", "changeover"]


def test_the_pulumi_example_tags_its_group_and_waits_for_it():
    made = {}

    class Mocks(pulumi.runtime.Mocks):
        def new_resource(self, args):
            made[args.typ.split(":")[-1]] = args.inputs
            return args.name, args.inputs | {"name": args.name, "arn": args.name, "latestVersion": 7}

        def call(self, args):
            filters = {it["name"]: it["values"] for it in args.args.get("filters", [])}
            if args.token.endswith("getInstanceTypeOfferings"):
                assert (args.args["locationType"], filters) == ("availability-zone", {"instance-type": ["t3.small"]})
                return {"locations": ["us-east-1a"]}
            zones = filters.get("availability-zone", ["us-east-1a", "us-east-1e"])
            return {"ids": [f"subnet-{zone}" for zone in zones], "value": "ami-1", "region": "us-east-1"}

    pulumi.runtime.set_mocks(Mocks())
    pulumi.runtime.test(lambda: runpy.run_path(str(EXAMPLES / "pulumi/__main__.py")) and None)()
    assert b"ECS_CLUSTER=example" in base64.b64decode(made["LaunchTemplate"]["userData"])
    assert {"key": "changeover:mode", "value": "roll", "propagateAtLaunch": False} in made["Group"]["tags"]
    assert made["Group"]["vpcZoneIdentifiers"] == ["subnet-us-east-1a"]
    assert made["Group"]["launchTemplate"]["version"] == "7"
    assert (made["Command"]["environment"]["GROUP"], made["Command"]["triggers"]) == ("hosts", [7])
