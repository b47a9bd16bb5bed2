"""The archive's CDK package, as npm has installed it for the example, deploys to MiniStack."""

import subprocess

from servers import UNPACKED, aimed_at, client, ministack
from stacks import physical_id

# MiniStack has no alarms on metric math.
APP = """
const { App, Stack } = require("aws-cdk-lib");
const { Changeover } = require("changeover-cdk");
new Changeover(new Stack(new App(), "changeover"), "Changeover", { alarms: false });
"""


def test_the_package_deploys_functions_that_start(tmp_path):
    (tmp_path / "node_modules").symlink_to(UNPACKED / "infra/examples/cdk/node_modules")
    (tmp_path / "app.js").write_text(APP)
    with ministack(tmp_path) as aws:
        environment = aimed_at(aws) | {"CDK_HOME": str(tmp_path)}
        for command in (["bootstrap"], ["deploy", "--require-approval=never"]):
            cdk = ["node_modules/.bin/cdk", "--app=node app.js", "--no-notices", *command]
            subprocess.run(cdk, env=environment, cwd=tmp_path, check=True, timeout=600)
        reply = client("lambda", aws).invoke(FunctionName=physical_id(aws, "TriggerFunction"), Payload="{}")
        assert reply["Payload"].read() == b'["ignored an unknown event"]'
