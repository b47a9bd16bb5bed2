//! When a rollout has failed.

use jiff::Timestamp;

use super::decide::Next;
use super::{Action, Census, Heading, Role, Standing, Step};
use crate::fleet::Gate;
use crate::policy::show_duration;
use crate::time::{passed, seconds};

impl Census<'_> {
    pub(super) fn failure(&self) -> Option<Next> {
        let (policy, rollout) = (self.policy, self.rollout);
        let too_long = |since: Timestamp| passed(since, policy.ready_timeout, self.now);
        let limit = show_duration(policy.ready_timeout);
        if !rollout.is_going_back() {
            if let Some(alarm) = self.fleet.alarms.first() {
                let what = if alarm.exists { "fired" } else { "no longer exists" };
                return Some(Next::Fail(format!("alarm {} {what}", alarm.name)));
            }
            if let Some(timeout) =
                policy.timeout.filter(|t| rollout.underway.is_some_and(|at| passed(at, *t, self.now)))
            {
                return Some(Next::Fail(format!(
                    "it ran past changeover:timeout of {}",
                    show_duration(timeout)
                )));
            }
        }
        if let Some(failure) =
            self.fresh_but_outdated().or_else(|| self.refused_too_long()).or_else(|| self.unrecovered())
        {
            return Some(Next::Fail(failure));
        }
        let mut failed = self.unready();
        failed.retain(|standing| self.has_failed(standing));
        if let Some(first) = failed.first() {
            if rollout.progress.failures + failed.len() as u32 <= policy.max_failures {
                let instances = failed.iter().map(|standing| standing.id()).collect();
                return Some(
                    Step::act(Heading::Terminate, Action::Terminate { instances, decrement: false }).into(),
                );
            }
            let (id, gate) = (first.id(), first.member.gate.clone().unwrap_or(Gate::NotDescribed));
            return Some(Next::Fail(match gate {
                Gate::SignalledFailure => format!("new instance {id} {gate}"),
                _ => format!("new instance {id} {gate} after {limit}"),
            }));
        }
        rollout.progress.barren_since.filter(|since| too_long(*since))?;
        Some(Next::Fail(match (&self.fleet.failed_launch, self.unready().first()) {
            (Some(failed), _) => {
                format!("Auto Scaling could not launch an instance for {limit}: {}", failed.message)
            }
            (None, Some(standing)) if standing.member.gate.is_some() => {
                let gate = standing.member.gate.as_ref()?;
                format!(
                    "new instances kept being terminated for {limit}, and the latest, {}, {gate}",
                    standing.id()
                )
            }
            _ => format!("new instances kept being terminated before they served, for {limit}"),
        }))
    }

    /// Replacing such an instance would go on for ever.
    fn fresh_but_outdated(&self) -> Option<String> {
        let since = self.rollout.target_since + seconds(60);
        let fresh = self.standings.iter().find(|standing| {
            standing.is_due()
                && standing.known.booting
                && standing.known.launched.is_some_and(|at| at > since)
        })?;
        let (id, origin) = (fresh.id(), &fresh.member.origin);
        Some(format!(
            "{id} has just been launched from {origin}, although the group names {}",
            self.fleet.target
        ))
    }

    pub(super) fn refused_too_long(&self) -> Option<String> {
        let (since, error) = self.rollout.refused.as_ref()?;
        let limit = self.policy.ready_timeout;
        passed(*since, limit, self.now)
            .then(|| format!("AWS refused a step for {}: {error}", show_duration(limit)))
    }

    /// Time spent warming up does not count against an instance.
    pub(super) fn has_failed(&self, standing: &Standing) -> bool {
        let overdue =
            standing.known.down_since.is_some_and(|since| passed(since, self.policy.ready_timeout, self.now));
        match &standing.member.gate {
            Some(Gate::SignalledFailure) => true,
            gate => overdue && (gate.is_some() || standing.role == Role::Unknown),
        }
    }
}
