# changeover, and an ECS cluster in the default VPC. Apply again with another revision to roll it.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

variable "revision" {
  type    = string
  default = "1"
}

data "aws_region" "current" {}

data "aws_partition" "current" {}

locals {
  instance_type = "t3.small"
}

# Not every zone has every instance type.
data "aws_ec2_instance_type_offerings" "zones" {
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [local.instance_type]
  }
}

data "aws_subnets" "default" {
  filter {
    name   = "default-for-az"
    values = ["true"]
  }

  filter {
    name   = "availability-zone"
    values = data.aws_ec2_instance_type_offerings.zones.locations
  }
}

data "aws_ssm_parameter" "image" {
  name = "/aws/service/ecs/optimized-ami/amazon-linux-2023/recommended/image_id"
}

module "changeover" {
  source  = "../../terraform"
  release = "${path.module}/../../../dist"
}

module "settings" {
  source   = "../../terraform/modules/tags"
  settings = { batch = "50%" }
}

resource "aws_ecs_cluster" "example" {
  name = "changeover-example"
}

resource "aws_iam_role" "host" {
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "host" {
  role       = aws_iam_role.host.name
  policy_arn = "arn:${data.aws_partition.current.partition}:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role"
}

resource "aws_iam_instance_profile" "host" {
  role = aws_iam_role_policy_attachment.host.role
}

resource "aws_launch_template" "host" {
  image_id      = data.aws_ssm_parameter.image.insecure_value
  instance_type = local.instance_type
  user_data = base64encode(<<-EOT
    #!/bin/sh
    # revision ${var.revision}
    echo ECS_CLUSTER=${aws_ecs_cluster.example.name} >> /etc/ecs/ecs.config
  EOT
  )

  iam_instance_profile {
    arn = aws_iam_instance_profile.host.arn
  }
}

resource "aws_autoscaling_group" "hosts" {
  min_size            = 2
  max_size            = 2
  vpc_zone_identifier = data.aws_subnets.default.ids

  launch_template {
    id      = aws_launch_template.host.id
    version = aws_launch_template.host.latest_version
  }

  dynamic "tag" {
    for_each = module.settings.tags
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = false
    }
  }

  # So that a destroy drains the group before changeover goes.
  depends_on = [module.changeover]
}

resource "aws_ecs_task_definition" "web" {
  family = "changeover-example"
  container_definitions = jsonencode([
    { name = "web", image = "public.ecr.aws/docker/library/nginx:stable", memory = 128 }
  ])
}

resource "aws_ecs_service" "web" {
  name            = "web"
  cluster         = aws_ecs_cluster.example.id
  task_definition = aws_ecs_task_definition.web.arn
  desired_count   = 4
  depends_on      = [aws_autoscaling_group.hosts]
}

module "rollout" {
  source      = "../../terraform/modules/wait"
  group       = aws_autoscaling_group.hosts.name
  launches    = aws_launch_template.host.latest_version
  stack       = module.changeover.stack
  environment = { AWS_REGION = data.aws_region.current.region }
}
