//! Checks instances' ports from inside their VPC.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve_alone(changeover_functions::probe)
}
