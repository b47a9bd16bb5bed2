//! Errors as Lambda and Step Functions see them.

use lambda_runtime::Diagnostic;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the event cannot be read: {0}")]
    BadEvent(#[from] serde_json::Error),
    #[error(transparent)]
    Engine(#[from] changeover_engine::Error),
}

impl Failure {
    /// The error type, which a state machine's Retry and Catch match on.
    pub fn name(&self) -> &'static str {
        match self {
            Failure::BadEvent(_) => "BadEvent",
            Failure::Engine(error) if error.is_transient() => "Transient",
            Failure::Engine(_) => "CannotProceed",
        }
    }
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Diagnostic {
        Diagnostic { error_type: failure.name().to_owned(), error_message: failure.to_string() }
    }
}
