variable "release" {
  description = "The dist folder of a release archive, or as infra/release.py writes it."
  type        = string

  validation {
    condition     = fileexists("${var.release}/cloudformation.json")
    error_message = "That folder holds no release. Name the archive's dist folder, or build one with infra/release.py."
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
