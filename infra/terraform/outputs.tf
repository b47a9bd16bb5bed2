output "stack" {
  description = "The stack's name."
  value       = aws_cloudformation_stack.changeover.name
}

output "outputs" {
  description = "The stack's outputs, such as AlertTopic and ProbeSecurityGroup."
  value       = aws_cloudformation_stack.changeover.outputs
}
