//! Following one change to a group over many looks.

use changeover_core::launch::Target;
use changeover_core::policy::show_duration;
use changeover_core::time::{STALE, passed};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Standing, State};
use crate::{Engine, Error, Result};

/// The sweeper runs every minute, so after this long it is not going to start the rollout.
const START_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// What a waiter remembers between looks. Start with the default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vigil {
    began: Option<Timestamp>,
    /// None until a look is late enough to be sure to show the change.
    target: Option<Target>,
    /// Since when a rollout has been due and not running.
    due_since: Option<Timestamp>,
}

impl Engine {
    /// [`Engine::standing`] for a caller that looks again while the state is `UnderWay`.
    ///
    /// A read just after a change can still show the group as it was, so the first seconds are
    /// always `UnderWay`.
    pub async fn follow(&self, group: &str, vigil: &mut Vigil) -> Result<Standing> {
        let now = self.now();
        let began = *vigil.began.get_or_insert(now);
        let mut standing = self.standing(group).await?;
        if !passed(began, STALE, now) {
            if standing.state != State::UnderWay {
                standing.sentence = format!("{group}: making sure that AWS shows the latest change.");
            }
            return Ok(Standing { state: State::UnderWay, ..standing });
        }
        let followed = vigil.target.get_or_insert_with(|| standing.target.clone());
        let changed = *followed != standing.target && !standing.target.moved_only_by_aws(followed);
        if changed && !standing.undone.contains(followed) {
            let sentence = format!("{group}: the group now launches {}, not {followed}.", standing.target);
            return Ok(Standing { state: State::Superseded, sentence, ..standing });
        }
        if changed && standing.rollout.is_none() && standing.state != State::Failed {
            let sentence = format!("{group}: the rollout of {followed} was rolled back.");
            return Ok(Standing { state: State::Failed, sentence, ..standing });
        }
        let due = standing.state == State::UnderWay && standing.rollout.is_none();
        vigil.due_since = due.then(|| vigil.due_since.unwrap_or(now));
        if vigil.due_since.is_some_and(|since| passed(since, START_WITHIN, now)) {
            let sentence = format!(
                "{} It has been so for {}. See the logs of changeover's sweeper function.",
                standing.sentence,
                show_duration(START_WITHIN)
            );
            return Ok(Standing { state: State::Blocked, sentence, ..standing });
        }
        Ok(standing)
    }
}

impl Vigil {
    /// Whether `error`, from a look at `now`, will not go away by looking again.
    pub fn is_final(&self, error: &Error, now: Timestamp) -> bool {
        // A group that was just created may not be listed yet.
        !error.is_transient() && self.began.is_some_and(|began| passed(began, STALE, now))
    }
}
