//! What can go wrong in a pass.

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `code` is empty where AWS did not answer.
    #[error("{operation}: {message}")]
    Aws { operation: &'static str, code: String, message: String, transient: bool },
    #[error("another function changed the {0} record first")]
    Conflict(String),
    #[error(
        "the {key} record has format {format}, from a newer release of changeover. Upgrade to that release"
    )]
    NewerRecord { key: String, format: u32 },
    #[error("the {key} record cannot be read: {cause}")]
    BadRecord { key: String, cause: String },
    #[error("there is no Auto Scaling group named {0}")]
    NoSuchGroup(String),
    /// The request cannot be met as things stand. The text says why, and what to do.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn code(&self) -> &str {
        match self {
            Error::Aws { code, .. } => code,
            _ => "",
        }
    }

    /// Whether AWS's message holds `text`. Auto Scaling tells many errors apart only by that.
    pub fn says(&self, text: &str) -> bool {
        matches!(self, Error::Aws { message, .. } if message.contains(text))
    }

    /// Whether the same call may well work in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Error::Aws { transient: true, .. } | Error::Conflict(_))
    }

    pub fn is_throttle(&self) -> bool {
        is_throttle(self.code())
    }

    /// Whether the caller lacks a permission.
    pub fn is_denied(&self) -> bool {
        let code = self.code();
        code.starts_with("AccessDenied") || matches!(code, "UnauthorizedOperation" | "AuthorizationError")
    }

    /// Whether the caller's credentials are wrong or have expired.
    pub fn is_unrecognised(&self) -> bool {
        let codes = [
            "AuthFailure",
            "ExpiredToken",
            "ExpiredTokenException",
            "InvalidClientTokenId",
            "InvalidSignatureException",
            "RequestExpired",
            "SignatureDoesNotMatch",
            "UnrecognizedClientException",
        ];
        codes.contains(&self.code())
    }

    /// A reply that AWS counts as a success, but that does not hold what was asked for.
    pub(crate) fn reply(operation: &'static str, message: impl Into<String>) -> Error {
        Error::Aws { operation, code: String::new(), message: message.into(), transient: true }
    }
}

fn is_throttle(code: &str) -> bool {
    code.starts_with("Throttl") || matches!(code, "RequestLimitExceeded" | "TooManyRequestsException")
}

/// Names the operation in an SDK error.
pub trait During<T> {
    fn during(self, operation: &'static str) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error + 'static> During<T>
    for Result<T, SdkError<E, HttpResponse>>
{
    fn during(self, operation: &'static str) -> Result<T> {
        self.map_err(|error| {
            let code = error.code().unwrap_or_default().to_owned();
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            let message = match error.message() {
                Some(message) => message.to_owned(),
                None => causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
            };
            let refused = error.raw_response().is_some_and(|response| response.status().is_client_error());
            Error::Aws { operation, transient: !refused || is_throttle(&code), code, message }
        })
    }
}

/// Turns one kind of error into "nothing there".
pub trait Unless<T> {
    fn unless(self, absent: impl FnOnce(&Error) -> bool) -> Result<Option<T>>;
}

impl<T> Unless<T> for Result<T> {
    fn unless(self, absent: impl FnOnce(&Error) -> bool) -> Result<Option<T>> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(error) if absent(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
