variable "floor" {
  type    = number
  default = "75"
}

variable "refresh" {
  type = object({
    warmup = optional(number, 45)
    steps  = optional(list(number))
  })
  default = { steps = [10, 100] }
}

locals {
  stage = "prod"
  surge = { prod = 50, test = 0 }
}

resource "aws_cloudwatch_metric_alarm" "errors" {
  alarm_name = "api-errors-${local.stage}"
}

resource "aws_autoscaling_group" "api" {
  desired_capacity  = 4
  target_group_arns = [aws_lb_target_group.api.arn]

  instance_refresh {
    strategy = "Rolling"
    triggers = ["tag", "launch_template"]

    preferences {
      min_healthy_percentage = var.floor
      max_healthy_percentage = 100 + local.surge[local.stage]
      instance_warmup        = var.refresh.warmup
      checkpoint_percentages = var.refresh.steps
      checkpoint_delay       = 300
      skip_matching          = true
      auto_rollback          = local.stage == "prod"

      alarm_specification {
        alarms = [aws_cloudwatch_metric_alarm.errors.alarm_name]
      }
    }
  }
}

resource "aws_autoscaling_group" "queue" {
  instance_maintenance_policy {
    min_healthy_percentage = 100
    max_healthy_percentage = 120
  }
}

module "cache" {
  source  = "terraform-aws-modules/autoscaling/aws"
  version = "~> 9.0"

  instance_refresh = {
    strategy = "Rolling"
    preferences = {
      min_healthy_percentage = 50
      instance_warmup        = null
      standby_instances      = "Terminate"
    }
  }
}
