"""Finds the operations that the served simulator offers, and gives each the parameters that it needs."""

import json
import urllib.error
import urllib.request
from functools import cache, cached_property
from pathlib import Path

from servers import client, open_url, result, session, simulator, until

SCENARIO = Path(__file__).with_name("everything.toml")
SERVICES = (
    "autoscaling cloudformation cloudtrail cloudwatch dynamodb ec2 ecs elb elbv2 events sns ssm stepfunctions sts"
)


@cache
def offered():
    """Tries every operation that botocore knows. One that is not modelled says so before anything else."""

    def is_offered(model, operation):
        headers = {"Authorization": f"Credential=test/0/us-east-1/{model.signing_name}/aws4_request"}
        body = f"Action={operation}&Version={model.api_version}"
        if model.protocol not in ("query", "ec2"):
            headers |= {"Content-Type": "application/x-amz-json-1.1", "X-Amz-Target": operation}
            body = json.dumps({"TableName": table} if model.service_name == "dynamodb" else {})
        try:
            return bool(open_url(urllib.request.Request(url, body.encode(), headers)))
        except urllib.error.HTTPError as error:
            return b"NotModelled" not in error.read()

    with simulator(SCENARIO, "--speed", "50") as url:
        world = World(url)
        table = world.outputs["Table"]
        models = [world[service].meta.service_model for service in SERVICES.split()]
        found = [(it.service_name, name) for it in models for name in it.operation_names if is_offered(it, name)]
    return [*found, ("lambda", "Invoke")]


class World:
    """The names of things in the scenario, found through boto3."""

    def __init__(self, url):
        self.url = url
        self.clients = {}
        until("the hook", lambda: result(url)["groups"]["web"]["draining"])

    def __getitem__(self, service):
        if service not in self.clients:
            self.clients[service] = client(service, self.url)
        return self.clients[service]

    @cached_property
    def outputs(self):
        [stack] = self["cloudformation"].describe_stacks(StackName="changeover")["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    def group(self, name="web"):
        return self["autoscaling"].describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"][0]

    def instance(self, state="InService", group="web"):
        return next(it["InstanceId"] for it in self.group(group)["Instances"] if it["LifecycleState"] == state)

    def node(self):
        reservations = self["ec2"].describe_instances()["Reservations"]
        machines = (machine for reservation in reservations for machine in reservation["Instances"])
        grouped = {
            it["InstanceId"] for it in self["autoscaling"].describe_auto_scaling_instances()["AutoScalingInstances"]
        }
        return next(
            it["InstanceId"] for it in machines if it["InstanceId"] not in grouped and it["State"]["Name"] == "running"
        )

    def stopped_node(self):
        node = self.node()
        self["ec2"].stop_instances(InstanceIds=[node])
        self["ec2"].get_waiter("instance_stopped").wait(InstanceIds=[node], WaiterConfig={"Delay": 1})
        return node

    def hosts(self):
        return self["ecs"].list_container_instances(cluster="prod")["containerInstanceArns"]

    def tasks(self):
        return self["ecs"].list_tasks(cluster="prod", serviceName="api")["taskArns"]

    def command(self):
        reply = self["ssm"].send_command(DocumentName="changeover-check", InstanceIds=[self.instance(), self.node()])
        return reply["Command"]["CommandId"]

    def execution(self):
        # The timer's execution waits for as long as it is told.
        arguments = {"stateMachineArn": self.outputs["TimerMachine"], "input": '{"seconds": 3600, "instance": "i-0"}'}
        return self["stepfunctions"].start_execution(**arguments)["executionArn"]

    def stopped_execution(self):
        execution = self.execution()
        self["stepfunctions"].stop_execution(executionArn=execution)
        return execution

    def key(self):
        for name in "abc":
            key = {"kind": {"S": "note"}, "name": {"S": name}}
            self["dynamodb"].put_item(TableName=self.outputs["Table"], Item=key | {"list": {"L": [{"N": "1"}]}})
        return key

    def machine(self):
        self.execution(), self.execution()
        return self.outputs["TimerMachine"]

    def parameters(self, service, operation):
        """Those that the model requires, with those that make the call worth making."""
        shape = session()._session.get_service_model(service).operation_model(operation).input_shape
        special = SPECIAL.get(f"{service}:{operation}", {})
        names = [*shape.required_members, *(name for name in ALWAYS if name in shape.members)] if shape else []
        values = {name: BY_NAME[name] for name in names if name not in special} | special
        return {name: it(self) if callable(it) else it for name, it in values.items() if it is not None}


def template(world):
    return world.group()["LaunchTemplate"]["LaunchTemplateId"]


def image(world):
    [version, *_] = world["ec2"].describe_launch_template_versions(LaunchTemplateId=template(world))[
        "LaunchTemplateVersions"
    ]
    return {"ImageId": version["LaunchTemplateData"]["ImageId"]}


def definition(world):
    return world["ecs"].describe_tasks(cluster="prod", tasks=world.tasks())["tasks"][0]["taskDefinitionArn"]


def instances(world):
    return [world.instance()]


ALWAYS = ["cluster", "stateMachineArn", "tasks", "TargetGroupArn"]
BY_NAME = {
    "AutoScalingGroupName": "web",
    "DesiredCapacity": 8,
    "DocumentName": "changeover-check",
    "FunctionName": "changeover-check",
    "HealthStatus": "Unhealthy",
    "LifecycleActionResult": "CONTINUE",
    "LifecycleHookName": "own",
    "LoadBalancerName": lambda world: world.group("legacy")["LoadBalancerNames"][0],
    "Name": "changeover-stops-5d1c0a70-0000-4000-8000-000000000000",
    "ProtectedFromScaleIn": True,
    "ShouldDecrementDesiredCapacity": True,
    "StackName": "shop",
    "CommandId": World.command,
    "InstanceId": World.instance,
    "InstanceIds": instances,
    "Instances": lambda world: [{"InstanceId": world.instance(group="legacy")}],
    "Item": World.key,
    "Key": World.key,
    "Resources": instances,
    "TableName": lambda world: world.key() and world.outputs["Table"],
    "Tags": [{"ResourceId": "web", "ResourceType": "auto-scaling-group", "Key": "team", "PropagateAtLaunch": False}],
    "TargetGroupArn": lambda world: world.group()["TargetGroupARNs"][0],
    "Targets": lambda world: [{"Id": world.instance()}],
    "attributes": lambda world: [{"name": "a", "targetId": world.hosts()[1], "targetType": "container-instance"}],
    "cluster": "prod",
    "containerInstances": World.hosts,
    "executionArn": World.execution,
    "services": ["api", "logs", "blue", "sets", "absent"],
    "stateMachineArn": World.machine,
    "status": "DRAINING",
    "task": lambda world: world.tasks()[0],
    "taskDefinition": definition,
    "tasks": World.tasks,
}
HOOKED = {"InstanceId": lambda world: world.instance("Terminating:Wait")}
SPECIAL = {
    "autoscaling:CompleteLifecycleAction": HOOKED,
    "autoscaling:DescribeInstanceRefreshes": {"AutoScalingGroupName": "refreshed"},
    "autoscaling:DescribeScalingActivities": {"AutoScalingGroupName": "web"},
    "autoscaling:DescribeWarmPool": {"AutoScalingGroupName": "legacy"},
    "autoscaling:EnterStandby": {"InstanceIds": instances},
    "autoscaling:ExecutePolicy": {"AutoScalingGroupName": "legacy", "PolicyName": "scale-out"},
    "autoscaling:ExitStandby": {"InstanceIds": lambda world: [world.instance("Standby")]},
    "autoscaling:RecordLifecycleActionHeartbeat": HOOKED,
    "autoscaling:SetInstanceHealth": {"ShouldRespectGracePeriod": False},
    "autoscaling:TerminateInstanceInAutoScalingGroup": {"InstanceId": World.instance},
    "autoscaling:UpdateAutoScalingGroup": {"MaxSize": 10},
    "cloudformation:DescribeStackResource": {
        "LogicalResourceId": lambda world: next(
            tag["Value"] for tag in world.group()["Tags"] if tag["Key"] == "aws:cloudformation:logical-id"
        )
    },
    "cloudformation:GetTemplate": {"StackName": "shop"},
    "cloudtrail:GetEventSelectors": {"TrailName": "management-events"},
    "cloudtrail:GetTrailStatus": {"Name": "management-events"},
    "cloudwatch:DescribeAlarms": {"AlarmTypes": ["MetricAlarm", "CompositeAlarm", "LogAlarm"]},
    "dynamodb:Query": {"KeyConditionExpression": "kind = :k", "ExpressionAttributeValues": {":k": {"S": "note"}}},
    "dynamodb:UpdateItem": {
        "UpdateExpression": "ADD notes :note",
        "ExpressionAttributeValues": {":note": {"SS": ["a"]}},
        "ReturnValues": "ALL_NEW",
    },
    "ec2:CreateLaunchTemplateVersion": {
        "LaunchTemplateId": template,
        "SourceVersion": "1",
        "LaunchTemplateData": image,
    },
    "ec2:CreateTags": {"Tags": [{"Key": "a", "Value": "b"}]},
    "ec2:DeleteTags": {"Tags": [{"Key": "a"}]},
    "ec2:DescribeInstanceAttribute": {"Attribute": "disableApiStop"},
    "ec2:DescribeInstanceTypes": {"InstanceTypes": ["m5.large", "t4g.small"]},
    "ec2:DescribeLaunchTemplateVersions": {"LaunchTemplateId": template},
    "ec2:ModifyInstanceAttribute": {"InstanceId": World.stopped_node, "InstanceType": {"Value": "m5.xlarge"}},
    "ec2:StartInstances": {"InstanceIds": lambda world: [world.stopped_node()]},
    "ec2:StopInstances": {"InstanceIds": lambda world: [world.node()]},
    "ecs:DescribeCapacityProviders": {"capacityProviders": ["scaled"], "cluster": None},
    "events:PutEvents": {"Entries": [{"Source": "test", "DetailType": "Test", "Detail": "{}"}]},
    "lambda:Invoke": {"Payload": lambda world: json.dumps({"instance": world.instance()})},
    "sns:Publish": {"TopicArn": lambda world: world.outputs["AlertTopic"], "Message": "test"},
    "ssm:ListCommandInvocations": {"CommandId": World.command, "Details": True},
    "ssm:SendCommand": {"InstanceIds": instances},
    "stepfunctions:RedriveExecution": {"executionArn": World.stopped_execution},
    "stepfunctions:SendTaskSuccess": {"taskToken": "unknown", "output": "{}"},
}
