# Uploads a release and deploys its template, so that rules, timeouts and IAM have one source.

terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

locals {
  template = "${var.release}/cloudformation.json"
  defaults = {
    for name, parameter in jsondecode(file(local.template)).Parameters :
    name => tostring(parameter.Default) if name != "CodeBucket"
  }
  unknown = setsubtract(keys(var.parameters), keys(local.defaults))
  s3_host = trimprefix(aws_s3_bucket.release.bucket_regional_domain_name, "${aws_s3_bucket.release.id}.")
}

resource "aws_s3_bucket" "release" {
  bucket_prefix = "changeover-release-"
  tags          = var.tags
}

resource "aws_s3_object" "zip" {
  for_each = fileset(var.release, "*.zip")
  bucket   = aws_s3_bucket.release.id
  key      = each.value
  source   = "${var.release}/${each.value}"

  # An upgrade that fails rolls back to the old zips, so they go only after it has succeeded.
  lifecycle {
    create_before_destroy = true
  }
}

# The template is too large to send inline. Its key changes with it, or the stack would not be updated.
resource "aws_s3_object" "template" {
  bucket = aws_s3_bucket.release.id
  key    = "cloudformation-${filesha256(local.template)}.json"
  source = local.template

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "changeover" {
  name         = var.name
  template_url = "https://${local.s3_host}/${aws_s3_bucket.release.id}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM"]
  parameters   = merge(local.defaults, var.parameters, { CodeBucket = aws_s3_bucket.release.id })
  tags         = var.tags
  depends_on   = [aws_s3_object.zip]

  # Deleting waits up to an hour for rollouts to restore their groups and for drains to end.
  timeouts {
    delete = "70m"
  }

  lifecycle {
    precondition {
      condition     = length(local.unknown) == 0
      error_message = "There is no parameter ${join(" or ", local.unknown)}. There are: ${join(", ", keys(local.defaults))}."
    }
  }
}
