"""The Terraform modules, applied by OpenTofu. $PLUGINS is the folder that holds the AWS provider."""

import json
import os
import re
import subprocess
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit
from urllib.request import Request

import pytest
from servers import RELEASE, ROOT, UNPACKED, aimed_at, client, ministack, open_url, serving

MODULE = UNPACKED / "infra/terraform"


@pytest.fixture
def apply(tmp_path):
    def run(source, arguments, environment=None, more=""):
        relative = os.path.relpath(source, tmp_path)
        module = {"module": {"it": {"source": relative, **arguments}}, "output": {"it": {"value": "${module.it}"}}}
        (tmp_path / "main.tf.json").write_text(json.dumps(module))
        (tmp_path / "more.tf").write_text(more)
        options = {"cwd": tmp_path, "env": environment, "text": True, "capture_output": True}
        subprocess.run(["tofu", "init", f"-plugin-dir={os.environ['PLUGINS']}"], check=True, **options)
        applied = subprocess.run(["tofu", "apply", "-auto-approve", "-no-color"], timeout=600, **options)
        if applied.returncode:
            raise RuntimeError(" ".join(applied.stderr.split()))
        return json.loads(subprocess.run(["tofu", "output", "-json", "it"], **options).stdout)

    return run


def test_the_settings_are_those_of_the_manual():
    table = (ROOT / "docs/settings.md").read_text().split("## All settings")[1].split("\n## ")[0]
    names = (MODULE / "modules/tags/names.tf").read_text().split("names = [")[1].split("]")[0]
    assert sorted(re.findall(r'"(.+?)"', names)) == sorted(re.findall(r"^\| `([a-z-]+)` \|", table, re.M))


def test_settings_become_tags(apply):
    tags = apply(MODULE / "modules/tags", {"settings": {"Max_Surge": 2, "bake": None, "max_age": "14d"}})["tags"]
    assert tags == {"changeover:mode": "roll", "changeover:max-surge": "2", "changeover:max-age": "14d"}


def test_an_unknown_setting_is_refused(apply):
    with pytest.raises(RuntimeError, match="There is no setting bacth"):
        apply(MODULE / "modules/tags", {"settings": {"bacth": 2}})


def test_an_apply_waits_once_for_each_change_and_again_after_a_failure(apply, tmp_path):
    stand_in = tmp_path / "changeover"
    stand_in.write_text('#!/bin/sh\nprintf "%s|" "$@" >> calls\necho >> calls\nexit "$STATUS"\n')
    stand_in.chmod(0o755)

    def wait(version, status=0):
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "STATUS": str(status)}
        apply(MODULE / "modules/wait", {"group": "my $web", "launches": version}, environment)
        return (tmp_path / "calls").read_text().splitlines()

    assert wait(1) == wait(1) == ["wait|--stack|changeover|--|my $web|"]
    with pytest.raises(RuntimeError, match="exit status 3"):
        wait(2, status=3)
    assert len(wait(2)) == 3


def relay_to(url):
    """A proxy for S3 Control, which puts the account before the host's name. That name is then never looked up."""

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Accept-Encoding")}
            body = open_url(Request(url + urlsplit(self.path).path, headers=headers)).read()
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(body)

    return serving(Relay)


def test_the_module_deploys_the_release(apply, tmp_path):
    with ministack(tmp_path) as aws, relay_to(aws) as proxy:
        provider = f'provider "aws" {{\n  s3_use_path_style = true\n  http_proxy = "{proxy}"\n}}\n'
        # MiniStack has no alarms on metric math.
        arguments = {"release": str(RELEASE), "parameters": {"LogRetentionDays": 7, "Alarms": False}}
        outputs = apply(MODULE, arguments, aimed_at(aws), provider)["outputs"]
        [logs] = client("logs", aws).describe_log_groups(logGroupNamePrefix=outputs["Logs"])["logGroups"]
        assert logs["retentionInDays"] == 7
        machine = client("stepfunctions", aws).describe_state_machine(stateMachineArn=outputs["RolloutMachine"])
        assert json.loads(machine["definition"])["StartAt"] == "Plan" and "${" not in machine["definition"]
        with pytest.raises(RuntimeError, match="There is no parameter Email"):
            apply(MODULE, arguments | {"parameters": {"Email": "a"}}, aimed_at(aws), provider)
