//! Runs the state machines' tasks.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::batch_step)
}
