//! Waves: a group gets a change only after the groups that its `after` tag names.

mod ahead;
mod order;

use jiff::Timestamp;

pub use self::ahead::{Ahead, AwaitedChange, Standing};
pub use self::order::Order;
use crate::policy::{Policy, Problem};
use crate::rollout::{Rollout, Wait};

#[derive(Clone, Debug, Default)]
pub struct GroupsAhead {
    pub problem: Option<Problem>,
    pub change: AwaitedChange,
    /// The groups that `after` names, and all that go before those.
    pub groups: Vec<Ahead>,
}

/// An alarm that has fired since then keeps a group that has had the change since `done` from being clean.
pub fn alarms_count_since(done: Timestamp, rollout: &Rollout, policy: &Policy, now: Timestamp) -> Timestamp {
    done.max(now - policy.soak).max(rollout.progress.unclean.unwrap_or(done))
}

impl GroupsAhead {
    /// Why the rollout fails, unless an operator has since told it to go on.
    pub fn failure(&self, rollout: &Rollout) -> Option<String> {
        let is_news =
            |failed: &Rollout| Some(failed.lock.ended.unwrap_or(failed.started)) > rollout.progress.resumed;
        let ahead = self.groups.iter().rfind(|it| it.failure(&self.change).is_some_and(is_news))?;
        Some(format!("the same image has failed in group {}, which goes first", ahead.group.name))
    }

    /// None if the rollout may go on. What needs a person comes before what ends by itself.
    pub fn wait(&self, rollout: &Rollout, policy: &Policy, now: Timestamp) -> Option<Wait> {
        if let Some(problem) = &self.problem {
            return Some(Wait::BadTags(problem.to_string()));
        }
        let named = self.groups.iter().filter(|it| policy.after.contains(&it.group.name));
        let waits = named.filter_map(|ahead| {
            let group = ahead.group.name.clone();
            match (ahead.standing(&self.change), ahead.trouble()) {
                (Standing::Done(_), Some(why)) => Some((3, None, Wait::Unclean { group, why })),
                (Standing::Idle(why), _) => Some((2, None, Wait::NothingAhead { group, why: why.into() })),
                (Standing::Rolling, _) => Some((1, None, Wait::GroupAhead { group })),
                (Standing::Done(since), None) => {
                    let until = rollout.progress.unclean.map_or(since, |at| at.max(since)) + policy.soak;
                    (until > now).then_some((0, Some(until), Wait::Soak { group, until }))
                }
            }
        });
        waits.max_by_key(|(rank, until, _)| (*rank, *until)).map(|(.., wait)| wait)
    }
}
