//! Checks instances' ports from inside their VPC.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::probe)
}
