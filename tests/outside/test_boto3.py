"""boto3, which shares no code with the simulator or the Rust SDK, reads what the simulator serves."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import pytest
from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.retries.standard import ThrottledRetryableChecker
from calls import SCENARIO, World, offered
from servers import CHANGEOVER, client, simulator
from shapes import strays

every_operation = pytest.mark.parametrize(("service", "operation"), offered())


@pytest.fixture
def world():
    with simulator(SCENARIO, "--speed", "20") as url:
        yield World(url)


def test_the_search_for_operations_finds_those_that_a_rollout_calls():
    report = subprocess.check_output([CHANGEOVER, "simulate", SCENARIO.with_name("cluster.toml"), "--json"])
    called = {action.split(":")[-1] for action in json.loads(report)["usage"]["calls"]}
    # Calls are counted by their IAM action.
    assert called and called <= {"InvokeFunction" if name == "Invoke" else name for _, name in offered()}


@every_operation
def test_a_reply_fits_the_model(world, service, operation):
    parameters, replies = world.parameters(service, operation), []
    call = getattr(world[service], xform_name(operation))
    if operation == "SendTaskSuccess":
        # Only a function is ever given a token, and a success has no content.
        with pytest.raises(world[service].exceptions.InvalidToken):
            call(**parameters)
        return
    world[service].meta.events.register(
        "after-call", lambda http_response, model, **_: replies.append((model, http_response))
    )
    reply = call(**parameters)
    assert strays(*replies[0]) == []
    if operation.startswith(("Describe", "Get", "List", "Query", "Scan")):
        assert any(value for name, value in reply.items() if name != "ResponseMetadata")


@pytest.fixture(scope="module")
def throttling(tmp_path_factory):
    scenario = tmp_path_factory.mktemp("throttling") / "scenario.toml"
    scenario.write_text('group = [{ name = "web", desired = 1 }]\nfaults = { throttle = 1.0 }\n')
    with simulator(scenario, "--speed", "20", "--no-functions") as url:
        yield url


@every_operation
def test_a_throttle_is_an_error_that_boto3_would_retry(throttling, service, operation):
    caller = client(service, throttling, parameter_validation=False)
    with pytest.raises(ClientError) as raised:
        getattr(caller, xform_name(operation))(**({"FunctionName": "any"} if service == "lambda" else {}))
    assert raised.value.response["Error"]["Code"] in ThrottledRetryableChecker._THROTTLED_ERROR_CODES
    assert raised.value.response["Error"]["Message"] == "Rate exceeded"


@pytest.mark.parametrize(
    ("service", "operation", "parameters", "code"),
    [
        ("autoscaling", "SetDesiredCapacity", {"AutoScalingGroupName": "<x>", "DesiredCapacity": 1}, "ValidationError"),
        ("autoscaling", "DescribeScheduledActions", {}, "NotModelled"),
        ("cloudformation", "DescribeStacks", {"StackName": "absent"}, "ValidationError"),
        ("cloudtrail", "GetTrailStatus", {"Name": "absent"}, "TrailNotFoundException"),
        ("dynamodb", "Scan", {"TableName": "absent"}, "ResourceNotFoundException"),
        ("ec2", "StopInstances", {"InstanceIds": ["i-00000000000000000"]}, "InvalidInstanceID.NotFound"),
        ("ecs", "ListTasks", {"cluster": "absent"}, "ClusterNotFoundException"),
        ("elb", "DescribeInstanceHealth", {"LoadBalancerName": "absent"}, "LoadBalancerNotFound"),
        ("elbv2", "DescribeTargetHealth", {"TargetGroupArn": "absent"}, "TargetGroupNotFound"),
        ("lambda", "Invoke", {"FunctionName": "absent"}, "ResourceNotFoundException"),
        ("sns", "Publish", {"TopicArn": "absent", "Message": "test"}, "NotFound"),
        ("ssm", "SendCommand", {"DocumentName": "absent", "InstanceIds": ["i-00000000"]}, "InvalidDocument"),
        ("stepfunctions", "DescribeExecution", {"executionArn": "absent"}, "ExecutionDoesNotExist"),
    ],
)
def test_a_refusal_has_its_code_and_a_message(world, service, operation, parameters, code):
    with pytest.raises(world[service].exceptions.from_code(code)) as raised:
        getattr(world[service], xform_name(operation))(**parameters)
    assert raised.value.response["Error"]["Code"] == code
    assert raised.value.response["Error"]["Message"]


def paged():
    return [it for it in offered() if client(it[0], "http://127.0.0.1:9").can_paginate(xform_name(it[1]))]


@pytest.mark.parametrize(("service", "operation"), paged())
def test_the_smallest_pages_add_up_to_the_whole(service, operation):
    # Slowly, so that the fleet stands still between the two listings.
    with simulator(SCENARIO) as url:
        world = World(url)
        parameters = world.parameters(service, operation)
        paginator = world[service].get_paginator(xform_name(operation))
        limit = paginator._limit_key
        # EC2 takes no smaller page than this, and no size beside a list of types.
        size = 5 if service == "ec2" and "Template" not in operation else 1
        config = {"PageSize": size} if limit and operation != "DescribeInstanceTypes" else {}
        pages = list(paginator.paginate(**parameters, PaginationConfig=config))
        whole = paginator.paginate(**parameters).build_full_result()

    def items(reply):
        lists = (key.search(reply) for key in paginator.result_keys)
        # An item's first member is its name. The rest may change from one moment to the next.
        return [
            str(next(iter(it.values())) if isinstance(it, dict) else it)
            for found in lists
            if isinstance(found, list)
            for it in found
        ]

    assert sorted(item for page in pages for item in items(page)) == sorted(items(whole))
    if config:
        assert all(len(items(page)) <= size for page in pages)


def test_a_reply_is_dated_by_the_simulated_clock(world):
    date = world["sts"].get_caller_identity()["ResponseMetadata"]["HTTPHeaders"]["date"]
    assert parsedate_to_datetime(date).date().isoformat() == "2026-01-05"


def test_a_fleet_for_functions_that_run_elsewhere_keeps_real_time():
    with simulator(SCENARIO, "--no-functions") as url:
        [latest, *_] = World(url)["autoscaling"].describe_scaling_activities(AutoScalingGroupName="web")["Activities"]
    assert abs(latest["StartTime"] - datetime.now(UTC)) < timedelta(minutes=5)
