//! Installs hooks, sends heartbeats and makes up for lost events, once a minute.

fn main() -> Result<(), lambda_runtime::Error> {
    changeover_functions::serve(changeover_functions::sweep)
}
