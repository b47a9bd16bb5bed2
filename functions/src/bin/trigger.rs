//! Starts a rollout when a group's launch source changes.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::trigger)
}
