# The tags that opt a group in.

variable "settings" {
  description = "Settings by name, such as { batch = \"25%\", max_surge = 2 }. The mode defaults to roll."
  type        = map(string)
  default     = {}
}

locals {
  given    = { for name, value in var.settings : replace(lower(trimspace(name)), "_", "-") => value }
  settings = merge({ mode = "roll" }, { for name, value in local.given : name => value if value != null })
  unknown  = setsubtract(keys(local.given), local.names)
}

output "tags" {
  description = "Tag values by key, for a dynamic tag block of aws_autoscaling_group."
  value       = { for name, value in local.settings : "changeover:${name}" => value }

  precondition {
    condition     = length(local.unknown) == 0
    error_message = "There is no setting ${join(" or ", local.unknown)}. There are: ${join(", ", local.names)}."
  }
}
