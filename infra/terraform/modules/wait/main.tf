# Makes an apply wait for a group's rollout, and fail if that fails. It needs the changeover command.

variable "group" {
  description = "The group's name. Take it from the resource, so that the wait begins after the update."
  type        = string
}

variable "launches" {
  description = "Anything that changes when the group's image does, such as its template's latest_version."
  type        = any
}

variable "stack" {
  description = "The name of changeover's stack."
  type        = string
  default     = "changeover"
}

variable "environment" {
  description = "Variables such as AWS_REGION and AWS_PROFILE. The command does not see the provider's settings."
  type        = map(string)
  default     = {}
}

# A failed wait leaves this tainted, so the next apply waits again.
resource "terraform_data" "rollout" {
  triggers_replace = [var.group, var.launches]

  # With no shell in between, the name is one argument whatever it holds.
  provisioner "local-exec" {
    interpreter = ["changeover", "wait", "--stack", var.stack, "--"]
    command     = var.group
    environment = var.environment
  }
}
