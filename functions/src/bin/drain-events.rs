//! Releases a draining instance when ECS says that its tasks have stopped.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::drain)
}
