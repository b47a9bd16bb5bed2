//! Every function but the probe. Each has its own role, and its `Handler` says which it is.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve()
}
