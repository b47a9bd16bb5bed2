"""Passes changeover's alerts from their SNS topic to Slack or PagerDuty. Lambda retries a call that fails."""

import html
import json
import os
import urllib.request
from dataclasses import dataclass
from typing import Any

import boto3

SEVERITIES = ["info", "warning", "critical"]
LONGEST_SUMMARY = 1024


@dataclass
class Alert:
    id: str
    severity: str
    group: str
    text: str


def read(message: dict[str, Any]) -> Alert:
    attributes = {name: attribute["Value"] for name, attribute in (message.get("MessageAttributes") or {}).items()}
    if "severity" in attributes:
        return Alert(message["MessageId"], attributes["severity"], attributes["group"], message["Message"])
    # The stack's CloudWatch alarms use the same topic. They say that changeover itself is failing.
    return Alert(
        message["MessageId"], "critical", "changeover", f"{message['Subject'] or ''}\n{message['Message']}".strip()
    )


def alerts(event: dict[str, Any]) -> list[Alert]:
    wanted = SEVERITIES[SEVERITIES.index(os.environ["SEVERITY"]) :]
    return [alert for alert in (read(record["Sns"]) for record in event["Records"]) if alert.severity in wanted]


def secret() -> str:
    text: str = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["SECRET"])["SecretString"]
    return text.strip()


def post(url: str, body: dict[str, Any]) -> None:
    # The library's own error would put a webhook's URL in the log.
    if not url.startswith(("https://", "http://")):
        raise ValueError("the secret must hold only the webhook's URL, as plain text")
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=10).close()


def slack(event: dict[str, Any], _context: object) -> None:
    for alert in alerts(event):
        # Unescaped, a name or a reason could mention a whole channel.
        post(secret(), {"text": html.escape(f"[{alert.severity}] {alert.text}", quote=False), "mrkdwn": False})


def pagerduty(event: dict[str, Any], _context: object) -> None:
    for alert in alerts(event):
        payload = {
            "summary": alert.text.splitlines()[0][:LONGEST_SUMMARY],
            "source": alert.group,
            "severity": alert.severity,
            "custom_details": {"text": alert.text},
        }
        body = {"routing_key": secret(), "event_action": "trigger", "dedup_key": alert.id, "payload": payload}
        post(os.environ["URL"], body)
