//! How the commands that wait come to an end.

use std::process::ExitCode;

use changeover_core::status::State;

pub const FAILED: u8 = 3;
pub const BLOCKED: u8 = 4;
/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

pub fn status(state: State) -> ExitCode {
    ExitCode::from(match state {
        State::Done => 0,
        State::Failed => FAILED,
        State::Blocked => BLOCKED,
        State::AwaitingApproval => 5,
        State::Superseded => 6,
        State::UnderWay => 7,
    })
}

/// Runs `work` until it ends or Ctrl-C is pressed. Neither changes anything in the account.
pub async fn until_interrupted(
    work: impl Future<Output = anyhow::Result<ExitCode>>,
    farewell: &str,
) -> anyhow::Result<ExitCode> {
    tokio::select! {
        biased;
        pressed = tokio::signal::ctrl_c() => {
            pressed?;
            eprintln!("\n{farewell}");
            Ok(ExitCode::from(INTERRUPTED))
        }
        status = work => status,
    }
}
