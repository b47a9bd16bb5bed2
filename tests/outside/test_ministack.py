"""MiniStack deploys the archive's release and runs its binaries, state machines and table. The fleet is simulated."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from servers import RELEASE, UNPACKED, aimed_at, client, free_port, ministack, result, serving, simulator, until
from stacks import physical_id, sam_deploy

FLEET = ["AUTO_SCALING", "EC2", "ECS", "ELASTIC_LOAD_BALANCING", "ELASTIC_LOAD_BALANCING_V2", "SSM"]


@contextmanager
def bridge(url):
    """Takes the fleet's messages to MiniStack, and counts the functions that they reach."""
    sns, events, functions = (client(service, url) for service in ("sns", "events", "lambda"))
    reached = []

    def deliver(event):
        # MiniStack, like AWS, lets nobody put an event from aws.*. It still does the matching.
        for rule in events.list_rules()["Rules"]:
            pattern = rule.get("EventPattern")
            if pattern and events.test_event_pattern(EventPattern=pattern, Event=event)["Result"]:
                for target in events.list_targets_by_rule(Rule=rule["Name"])["Targets"]:
                    functions.invoke(FunctionName=target["Arn"], InvocationType="Event", Payload=event)
                    reached.append(target["Arn"])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "sns" in message:
                sns.publish(**message["sns"])
                reached.append(message["sns"]["TopicArn"])
            else:
                deliver(json.dumps(message["event"]))
            self.send_response_only(204)
            self.end_headers()

    with serving(Handler) as address:
        yield address, reached


def test_a_new_launch_template_version_rolls_the_cluster_with_no_task_killed(tmp_path):
    port = free_port()
    fleet = dict.fromkeys(FLEET, f"http://127.0.0.1:{port}")
    with ministack(tmp_path, **fleet) as aws, bridge(aws) as (forward, reached):
        environment = aimed_at(aws, **fleet)
        sam_deploy(RELEASE / "template.yaml", environment, tmp_path).check_returncode()
        resource = partial(physical_id, aws)

        scenario = Path(__file__).with_name("cluster.toml")
        with simulator(scenario, "--no-functions", "--port", str(port), "--forward", forward) as url:
            # The schedule would do this within a minute, which is after the update.
            swept = client("lambda", aws).invoke(FunctionName=resource("SweeperFunction"), Payload="{}")
            assert "FunctionError" not in swept, swept["Payload"].read()
            until("the update", lambda: result(url)["groups"]["web"]["outdated"])
            wait = [UNPACKED / "bin/changeover", "wait", "web", "--timeout", "8m"]
            subprocess.run(wait, env=environment, cwd=tmp_path, check=True)

            def ended():
                listed = client("stepfunctions", aws).list_executions(stateMachineArn=resource("RolloutMachine"))
                return [it["status"] for it in listed["executions"] if it["status"] != "RUNNING"]

            assert until("the execution's end", ended) == ["SUCCEEDED"]
            outcome = result(url)
            print(json.dumps({key: outcome[key] for key in ("groups", "services", "tasks", "drains")}, indent=1))
            web = outcome["groups"]["web"]
            assert outcome["tasks"]["killed"] == 0
            assert outcome["services"]["api"]["lowest_healthy"] == 6
            assert (web["originals"], web["outdated"], web["serving"], web["lowest_serving"]) == (0, 0, 3, 3)
            assert (web["min"], web["max"], web["desired"], web["suspended"]) == (3, 3, 3, [])
            assert (outcome["drains"]["released"], outcome["drains"]["timed_out"]) == (3, 0)
            for part in ("HookTopic", "TriggerFunction", "DrainEventsFunction"):
                assert any(arn.endswith(resource(part)) for arn in reached), f"nothing reached {part}"

            client("cloudformation", aws).delete_stack(StackName="changeover")
            until("removing the hook", lambda: not result(url)["groups"]["web"]["hooks"])
