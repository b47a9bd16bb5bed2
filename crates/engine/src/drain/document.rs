//! Running the drain document, once.

use changeover_core::drain::Document;
use changeover_core::time::{DOUBT, passed, seconds};

use super::pass::Pass;
use crate::Result;
use crate::aws::documents::{Run, RunState};

impl Pass<'_> {
    /// Moves the document on. Returns whether it has come to an end.
    pub async fn run_document(&mut self, document: &str) -> Result<bool> {
        let (engine, instance, now) = (self.engine, self.drain.instance.clone(), self.engine.now());
        let run = Run { document, instance: &instance, since: self.drain.began };
        let state =
            if self.drain.document.is_some() { engine.run_state(&run).await? } else { RunState::NotFound };
        let first = match (state, &self.drain.document) {
            (RunState::Succeeded { .. }, _) => return Ok(self.note(Document::Succeeded)),
            (RunState::Failed { status }, _) => return Ok(self.note(Document::Failed(status))),
            (RunState::Running, _) | (_, Some(Document::Running)) => return Ok(self.note(Document::Running)),
            // A send whose reply was lost gets time to show before it is repeated.
            (_, Some(Document::Sent { last, .. })) if !passed(*last, seconds(30), now) => return Ok(false),
            (_, Some(Document::Sent { first, .. })) => *first,
            _ => now,
        };
        self.drain.document = Some(Document::Sent { first, last: now });
        self.save().await?;
        Ok(match engine.start_run(&run).await {
            Ok(()) => self.note(Document::Running),
            Err(error) if error.is_transient() || !passed(first, DOUBT, now) => false,
            // The instance is not managed by Systems Manager. Any other refusal can be mended.
            Err(error) if error.code() == "InvalidInstanceId" => {
                self.note(Document::Undeliverable(error.to_string()))
            }
            Err(error) => self.note(Document::Failed(error.to_string())),
        })
    }

    fn note(&mut self, document: Document) -> bool {
        let ended = document != Document::Running;
        self.drain.document = Some(document);
        ended
    }
}
