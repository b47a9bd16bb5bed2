//! Makes a CloudFormation stack wait for a group's rollout, and fail if that fails.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve_answering(changeover_functions::custom_resource)
}
