//! What can go wrong in a pass.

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
    /// The repoint function's answer, which asking again will not change.
    #[error("{0}")]
    CannotRepoint(String),
    #[error("{0}")]
    HooksUnread(String),
    /// With what EC2 says of the launch template, or of its version.
    #[error("the group's launch template is gone ({0}). Point the group at one that exists")]
    NoSuchTemplate(String),
    #[error("only an operator may {0}. The Operator policy in infra/policies allows that")]
    NeedsOperator(String),
    #[error("the request may or may not have been carried out ({0}). To see: changeover status")]
    Unanswered(String),
    #[error("function {0} failed; see its logs")]
    FunctionFailed(String),
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Error::Conflict(_))
    }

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
        matches!(self, Error::Aws { transient: true, .. } | Error::Conflict(_) | Error::Unanswered(_))
    }

    pub fn is_throttle(&self) -> bool {
        is_throttle(self.code())
    }

    /// Whether the call is known to have done nothing.
    pub fn is_refusal(&self) -> bool {
        !self.is_transient() || self.is_throttle()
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

pub(crate) fn is_throttle(code: &str) -> bool {
    code.starts_with("Throttl") || matches!(code, "RequestLimitExceeded" | "TooManyRequestsException")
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

/// Fails if there is a reason to.
pub fn refuse(why: Option<impl Into<String>>) -> Result<()> {
    why.map_or(Ok(()), |why| Err(Error::Refused(why.into())))
}
