//! Waiting on a task token, and ending that wait.

use serde::{Deserialize, Serialize};

use super::Baton;
use crate::store::{Record, Slot, until_no_conflict};
use crate::{Engine, Error, Result};

/// Exists while a rollout runs. Every wake-up rewrites it, with or without a token to use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Token {
    pub token: Option<String>,
}

impl Record for Token {
    const KIND: &'static str = "token";
}

impl Engine {
    /// Stores the token, unless a wake-up has come since the plan looked. Then the wait is over already.
    pub async fn wait_to_be_woken(&self, baton: &Baton, token: &str) -> Result<()> {
        let mut slot = Slot::as_of(&baton.group, baton.stamp.clone());
        match self.save(&mut slot, &Token { token: Some(token.to_owned()) }).await {
            Err(Error::Conflict(_)) => self.end_wait(token).await,
            result => result,
        }
    }

    /// Has the group's rollout, if it has one, look again.
    pub(crate) async fn wake(&self, group: &str) -> Result<()> {
        let woken = until_no_conflict(async || {
            let mut slot = self.load::<Token>(group).await?;
            let Some(Token { token }) = slot.value.clone() else { return Ok(()) };
            if let Some(token) = token {
                self.end_wait(&token).await?;
            }
            self.save(&mut slot, &Token::default()).await
        });
        match woken.await {
            // So many others are waking it that it is awake.
            Err(Error::Conflict(_)) => Ok(()),
            result => result,
        }
    }

    /// The stamp for a wait that follows an observation made from now on.
    pub(super) async fn stamp(&self, group: &str) -> Result<Option<String>> {
        let mut slot = self.load::<Token>(group).await?;
        if slot.value.is_none() {
            self.save(&mut slot, &Token::default()).await?;
        }
        Ok(slot.write_id())
    }
}
