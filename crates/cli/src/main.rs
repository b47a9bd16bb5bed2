use std::io;
use std::process::ExitCode;

use changeover::commands::Cli;

fn main() -> ExitCode {
    let cli = match Cli::from_arguments() {
        Ok(cli) => cli,
        Err(status) => return status,
    };
    cli.run().unwrap_or_else(|error| {
        // A reader such as `head` has seen enough, and needs no message.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}
