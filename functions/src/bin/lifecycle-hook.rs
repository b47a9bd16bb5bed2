//! Starts a drain when a termination hook fires.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::drain)
}
