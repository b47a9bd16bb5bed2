//! Aborts rollouts and removes the hooks when changeover's own stack is deleted.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve_answering(changeover_functions::removal)
}
