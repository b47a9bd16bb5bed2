"""The chat recipes, from the alerts of a simulated run to stand-ins for Slack and PagerDuty."""

import json
import runpy
import subprocess
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest
import yaml
from servers import CHANGEOVER, ROOT, serving

CHAT = ROOT / "infra/chat"
SCENARIOS = {"critical": "repair-outlasts-an-outage", "warning": "wave-in-a-cycle", "info": "freeze-spares-one-group"}


class Template(yaml.SafeLoader):
    pass


Template.add_multi_constructor("!", lambda _loader, _tag, node: node.value)


def delivery(text, subject=None, attributes=None):
    attributes = {name: {"Type": "String", "Value": value} for name, value in (attributes or {}).items()}
    return {
        "Records": [
            {"Sns": {"MessageId": "id-1", "Subject": subject, "Message": text, "MessageAttributes": attributes}}
        ]
    }


@pytest.fixture(scope="module")
def alerts():
    def first_of(name):
        command = [CHANGEOVER, "simulate", "--json", ROOT / f"tests/scenarios/upkeep/{name}.toml"]
        return json.loads(subprocess.check_output(command))["messages"][0]

    return {severity: first_of(name) for severity, name in SCENARIOS.items()}


@pytest.fixture
def deploy(monkeypatch):
    """Sets a function up as the template does. Its secret and its service are both a server of this test's."""
    world = SimpleNamespace(posted=[], status=200, secret=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_for_secret = body == {"SecretId": "the-secret"}
            if not is_for_secret:
                world.posted.append((self.path, self.headers["Content-Type"], body))
            self.send_response_only(200 if is_for_secret else world.status)
            self.end_headers()
            self.wfile.write(json.dumps({"SecretString": world.secret}).encode())

    with serving(Handler) as url:

        def function(name):
            template = yaml.load((CHAT / "template.yaml").read_text(), Template)
            declared = template["Resources"][f"{name}Function"]["Properties"]
            values = {key: it.get("Default") for key, it in template["Parameters"].items()}
            values |= {f"{name}Secret": "the-secret", "PagerDutyUrl": f"{url}/v2/enqueue"}
            for variable, parameter in declared["Environment"]["Variables"].items():
                monkeypatch.setenv(variable, values[parameter])
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            world.secret = f" {url}/hook\n" if name == "Slack" else "routing-key\n"
            module, handler = declared["Handler"].split(".")
            run = runpy.run_path(CHAT / "src" / f"{module}.py")[handler]
            world.send = lambda **message: run(delivery(**message), None)
            return world

        yield function


def test_slack_gets_every_alert_with_its_severity(deploy, alerts):
    slack = deploy("Slack")
    for alert in alerts.values():
        slack.send(**alert)
    texts = [f"[{severity}] {alert['text']}" for severity, alert in alerts.items()]
    assert slack.posted == [("/hook", "application/json", {"text": text, "mrkdwn": False}) for text in texts]


def test_a_name_cannot_mention_a_channel(deploy):
    slack = deploy("Slack")
    slack.send(text="<!channel> & co", attributes={"severity": "info", "group": "<!channel>"})
    assert slack.posted[0][2]["text"] == "[info] &lt;!channel&gt; &amp; co"


def test_only_a_critical_alert_pages(deploy, alerts):
    pagerduty = deploy("PagerDuty")
    for alert in alerts.values():
        pagerduty.send(**alert)
    text = alerts["critical"]["text"]
    payload = {"summary": text, "source": "web", "severity": "critical", "custom_details": {"text": text}}
    body = {"routing_key": "routing-key", "event_action": "trigger", "dedup_key": "id-1", "payload": payload}
    assert pagerduty.posted == [("/v2/enqueue", "application/json", body)]


def test_an_alarm_of_the_stack_pages_within_the_limit_of_a_summary(deploy):
    pagerduty = deploy("PagerDuty")
    pagerduty.send(subject='ALARM: "SilentAlarm"', text='{"AlarmName": "SilentAlarm"}')
    pagerduty.send(text="x" * 2000)
    assert [body["payload"]["summary"] for *_, body in pagerduty.posted] == ['ALARM: "SilentAlarm"', "x" * 1024]


def test_a_refusal_fails_the_function_so_that_lambda_tries_again(deploy, alerts):
    pagerduty = deploy("PagerDuty")
    pagerduty.status = 429
    with pytest.raises(HTTPError):
        pagerduty.send(**alerts["critical"])


def test_a_secret_that_is_no_url_stays_out_of_the_log(deploy, alerts):
    slack = deploy("Slack")
    slack.secret = '{"url": "hidden"}'
    with pytest.raises(ValueError, match="^the secret must hold only the webhook's URL, as plain text$"):
        slack.send(**alerts["info"])
