//! When a rollout's present wait ends by itself.

use jiff::Timestamp;

use crate::freeze::Freeze;
use crate::policy::Policy;
use crate::rollout::{Rollout, Wait};

/// The moment, and what happens then.
pub fn deadline(rollout: &Rollout, policy: &Policy) -> Option<(Timestamp, &'static str)> {
    let gives_up = |since: Option<Timestamp>, then| since.map(|since| (since + policy.ready_timeout, then));
    let own_end = match &rollout.waiting.as_ref()?.wait {
        Wait::Pause { until }
        | Wait::Bake { until }
        | Wait::Window { opens: until }
        | Wait::Soak { until, .. }
        | Wait::Frozen(Freeze { until: Some(until), .. }) => Some((*until, "it goes on")),
        Wait::Boot { instance, .. } => gives_up(
            rollout.instances.get(instance).and_then(|it| it.down_since),
            "the instance counts as failed",
        ),
        Wait::Launch { .. } => gives_up(rollout.progress.launches_failing_since, "the rollout fails"),
        Wait::Proof { service } => {
            let healthy = rollout.progress.healthy_since.get(service);
            healthy
                .map(|(_, since)| (*since + policy.prove_for, "it goes on, if the task has stayed healthy"))
        }
        _ => None,
    };
    let timed = policy.timeout.filter(|_| rollout.ending().is_none() && !rollout.is_rolling_back());
    let timeout = timed.and_then(|limit| rollout.times_out(limit));
    own_end.into_iter().chain(timeout.map(|at| (at, "the rollout runs past its timeout"))).min()
}
