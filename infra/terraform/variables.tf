variable "release" {
  description = "The folder of a release, as infra/release.py writes it."
  type        = string

  validation {
    condition     = fileexists("${var.release}/cloudformation.json")
    error_message = "That folder holds no release. Build one with infra/release.py."
  }
}

variable "name" {
  description = "The stack's name. The changeover command looks for the default."
  type        = string
  default     = "changeover"
}

variable "parameters" {
  description = "The template's parameters, such as AlertEmail. Each is optional."
  type        = map(string)
  default     = {}
}

variable "tags" {
  description = "Tags for the bucket and for the stack's resources."
  type        = map(string)
  default     = {}
}
