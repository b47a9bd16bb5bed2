"""changeover's stack on MiniStack."""

import subprocess

from servers import client


def sam_deploy(template, environment, folder):
    command = ["sam", "deploy", "--template-file", template, "--stack-name", "changeover"]
    options = ["--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-progressbar"]
    # MiniStack has no alarms on metric math.
    options += ["--parameter-overrides", "Alarms=false"]
    polling = {"SAM_CLI_POLL_DELAY": "1"}
    return subprocess.run(command + options, env=environment | polling, cwd=folder, timeout=600)


def physical_id(url, name):
    found = client("cloudformation", url).describe_stack_resource(StackName="changeover", LogicalResourceId=name)
    return found["StackResourceDetail"]["PhysicalResourceId"]
