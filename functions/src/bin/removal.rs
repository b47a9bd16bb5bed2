//! Aborts rollouts and removes the hooks when changeover's own stack is deleted.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::removal)
}
