//! Running the drain document, once.

use jiff::Timestamp;

use super::{Document, Drain};
use crate::time::{BROKEN_AFTER, STALE, passed, seconds};
use crate::{COMMAND_STARTS_WITHIN, CommandState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocumentStep {
    /// Store the record, and then send the command.
    Send,
    Wait,
    Ended,
}

/// Why Systems Manager did not take a command.
pub enum SendFailure {
    Transient,
    /// It does not manage the instance.
    UnknownInstance(String),
    Refused(String),
}

impl Drain {
    pub fn note_command(&mut self, state: CommandState, now: Timestamp) -> DocumentStep {
        let (document, step) = match (state, &self.document) {
            (CommandState::Succeeded { .. }, _) => (Document::Succeeded, DocumentStep::Ended),
            (CommandState::Failed { status }, _) => (Document::Failed(status), DocumentStep::Ended),
            (CommandState::Undelivered { status }, _) => {
                (Document::Undeliverable(status), DocumentStep::Ended)
            }
            // Systems Manager says so itself only after the document's own timeout, an hour by default.
            (CommandState::Pending { sent }, _) if passed(sent, COMMAND_STARTS_WITHIN + STALE, now) => {
                (Document::Undeliverable("the command did not start".into()), DocumentStep::Ended)
            }
            (CommandState::Running | CommandState::Pending { .. }, _) | (_, Some(Document::Running)) => {
                (Document::Running, DocumentStep::Wait)
            }
            // A send whose reply was lost gets time to show before it is repeated.
            (_, Some(Document::Sent { last, .. })) if !passed(*last, seconds(30), now) => {
                return DocumentStep::Wait;
            }
            (_, Some(Document::Sent { first, .. })) => {
                (Document::Sent { first: *first, last: now }, DocumentStep::Send)
            }
            _ => (Document::Sent { first: now, last: now }, DocumentStep::Send),
        };
        self.document = Some(document);
        step
    }

    /// A refusal is final only once it has been repeated for as long as an agent may be away.
    pub fn note_send(&mut self, result: Result<(), SendFailure>) -> DocumentStep {
        let has_lasted = matches!(self.document, Some(Document::Sent { first, last }) if passed(first, BROKEN_AFTER, last));
        self.document = Some(match result {
            Ok(()) => Document::Running,
            Err(SendFailure::UnknownInstance(why)) if has_lasted => Document::Undeliverable(why),
            Err(SendFailure::Refused(why)) if has_lasted => Document::Failed(why),
            Err(_) => return DocumentStep::Wait,
        });
        if self.document == Some(Document::Running) { DocumentStep::Wait } else { DocumentStep::Ended }
    }
}
