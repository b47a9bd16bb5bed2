"""An ECS cluster in the default VPC. Run `pulumi config set revision 2 && pulumi up` to roll it."""

import base64
import json

import pulumi
import pulumi_aws as aws
from pulumi_command import local

INSTANCE_TYPE = "t3.small"

revision = pulumi.Config().get_int("revision") or 1
# Not every zone has every instance type.
zones = aws.ec2.get_instance_type_offerings(
    location_type="availability-zone", filters=[{"name": "instance-type", "values": [INSTANCE_TYPE]}]
)
subnets = aws.ec2.get_subnets(
    filters=[{"name": "default-for-az", "values": ["true"]}, {"name": "availability-zone", "values": zones.locations}]
)
image = aws.ssm.get_parameter(name="/aws/service/ecs/optimized-ami/amazon-linux-2023/recommended/image_id")

cluster = aws.ecs.Cluster("example")
trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}
role = aws.iam.Role("host", assume_role_policy=json.dumps({"Version": "2012-10-17", "Statement": [trust]}))
agent = aws.iam.RolePolicyAttachment(
    "agent", role=role.name, policy_arn="arn:aws:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role"
)


def user_data(cluster_name: str) -> str:
    script = f"#!/bin/sh\n# revision {revision}\necho ECS_CLUSTER={cluster_name} >> /etc/ecs/ecs.config\n"
    return base64.b64encode(script.encode()).decode()


launch = aws.ec2.LaunchTemplate(
    "host",
    image_id=image.value,
    instance_type=INSTANCE_TYPE,
    iam_instance_profile={"arn": aws.iam.InstanceProfile("host", role=agent.role).arn},
    user_data=cluster.name.apply(user_data),
)
group = aws.autoscaling.Group(
    "hosts",
    min_size=2,
    max_size=2,
    vpc_zone_identifiers=subnets.ids,
    launch_template={"id": launch.id, "version": launch.latest_version.apply(lambda number: str(int(number)))},
    tags=[
        {"key": "changeover:mode", "value": "roll", "propagate_at_launch": False},
        {"key": "changeover:batch", "value": "50%", "propagate_at_launch": False},
    ],
)

container = {"name": "web", "image": "public.ecr.aws/docker/library/nginx:stable", "memory": 128}
task = aws.ecs.TaskDefinition("web", family="changeover-example", container_definitions=json.dumps([container]))
aws.ecs.Service(
    "web",
    cluster=cluster.arn,
    task_definition=task.arn,
    desired_count=4,
    opts=pulumi.ResourceOptions(depends_on=[group]),
)

# Makes the update wait for the rollout, and fail if that fails.
local.Command(
    "rollout",
    create='changeover wait -- "$GROUP"',
    environment={"GROUP": group.name, "AWS_REGION": aws.get_region().region},
    triggers=[launch.latest_version],
)
pulumi.export("group", group.name)
