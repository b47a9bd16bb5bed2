//! Whether a group runs what it would launch now, and if not, whether it is going to.
//!
//! `status`, `why`, `wait`, `doctor` and the custom resource all show what [`group_status`] says.

mod deadline;
mod phase;
mod progress;
mod troubles;

use jiff::Timestamp;
use serde::Serialize;

pub use self::deadline::deadline;
pub use self::phase::Phase;
pub use self::progress::WaitProgress;
pub use self::troubles::Troubles;
use crate::findings::Finding;
use crate::freeze::Freeze;
use crate::policy::Mode;
use crate::rollout::{Outcome, Rollout, Wait};
use crate::text::{argument, counted, sentence};
use crate::trigger::{LastSeen, Trigger};
use crate::{Group, Lifecycle, Match, Member, Target};

/// What a phase means to someone who waits for a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Every instance runs the target, apart from those that the settings say to skip.
    Done,
    /// A rollout is running, or is about to start.
    UnderWay,
    AwaitingApproval,
    /// Nothing will move until a person acts.
    Blocked,
    /// The rollout of this target failed, was aborted or was rolled back.
    Failed,
    /// The group has been given another target. Only [`WaitProgress`] can tell.
    Superseded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupStatus {
    pub group: String,
    pub target: Target,
    pub phase: Phase,
    pub state: State,
    /// What is so, without the group's name.
    pub summary: String,
    /// What a person can do, where there is something.
    pub advice: Option<String>,
    /// The id of the rollout in progress.
    pub rollout: Option<String>,
    /// Whatever the group launches comes from a source that has failed.
    pub launches_failed_source: bool,
    /// Only a request would start the rollout of a group with `mode=roll`.
    pub awaits_request: bool,
    pub troubles: Vec<Finding>,
    pub freeze: Option<Freeze>,
    /// Its rollout stands still, and has done nothing wrong.
    is_held_back: bool,
    /// The targets that a rollback is undoing, or has undone.
    undone: Vec<Target>,
}

impl GroupStatus {
    pub fn sentence(&self) -> String {
        match &self.advice {
            Some(advice) => format!("{}: {}. {advice}", self.group, self.summary.trim_end_matches('.')),
            None => format!("{}: {}", self.group, self.summary),
        }
    }

    /// Whether a rollout is going forward, and needs only time or a person's word.
    pub fn goes_on(&self) -> bool {
        matches!(self.phase, Phase::Rolling | Phase::Waiting | Phase::Paused | Phase::AwaitingApproval)
            || self.is_held_back
    }

    /// Whether a deployment that waits for the group has succeeded, once that is known.
    pub fn deployment_result(&self) -> Option<bool> {
        match self.state {
            State::UnderWay | State::AwaitingApproval => None,
            // Someone has been alerted, and may yet clear the way.
            State::Blocked if self.rollout.is_some() => None,
            state => Some(state == State::Done),
        }
    }
}

pub struct Facts<'a> {
    pub group: &'a Group,
    pub target: Target,
    pub last_seen: Option<LastSeen>,
    /// The rollout in progress, or else the last one.
    pub latest: Option<&'a Rollout>,
    /// An operator has given that an order which it has not applied yet.
    pub has_new_orders: bool,
    pub freeze: Option<Freeze>,
    /// The members that are staying, warm pool included. Not needed during a rollout.
    pub members: Vec<(Member, Match)>,
    /// Nor are these.
    pub troubles: Troubles,
    pub log_group: &'a str,
    pub now: Timestamp,
}

type Verdict = (Phase, State, String, Option<String>);

pub fn group_status(facts: Facts) -> GroupStatus {
    let active = facts.latest.filter(|latest| latest.is_active());
    let (phase, state, summary, advice) = active.map_or_else(
        || with_freeze(&facts, with_troubles(&facts, at_rest(&facts))),
        |it| in_progress(&facts, it),
    );
    let policy = facts.group.policy();
    let awaits_request = (phase, state) == (Phase::Outdated, State::Blocked)
        && policy.mode == Some(Mode::Roll)
        && policy.problems.is_empty();
    let turned_back = facts.latest.map(Rollout::last_change).filter(|latest| latest.has_turned_back());
    let undone = turned_back.map(|latest| latest.targets.tried.clone()).unwrap_or_default();
    let (group, rollout) = (facts.group.name.clone(), active.map(|active| active.id.clone()));
    let launches_failed_source =
        state == State::Failed && facts.latest.is_some_and(|last| last.has_failed_with(&facts.target));
    GroupStatus {
        group,
        target: facts.target,
        phase,
        state,
        summary,
        advice,
        rollout,
        launches_failed_source,
        awaits_request,
        troubles: facts.troubles.findings(facts.group),
        is_held_back: active.and_then(|it| it.waiting.as_ref()).is_some_and(|it| it.wait.is_standstill()),
        freeze: facts.freeze,
        undone,
    }
}

fn in_progress(facts: &Facts, rollout: &Rollout) -> Verdict {
    let wait = rollout.waiting.as_ref().map(|waiting| &waiting.wait);
    // A new target ends these two waits, as an order may end any.
    let is_superseded = matches!(wait, Some(Wait::Approval | Wait::Stalled { .. }))
        && rollout.targets.current.as_ref() != Some(&facts.target);
    let overtaken = match wait {
        Some(Wait::Frozen(_)) => facts.freeze.is_none(),
        Some(Wait::NothingAhead { .. } | Wait::Unclean { .. }) => !rollout.request.follows_waves,
        _ => is_superseded,
    };
    let phase = if overtaken || facts.has_new_orders {
        Phase::moving(rollout)
    } else {
        Phase::of(rollout, facts.now)
    };
    let state = match phase {
        Phase::AwaitingApproval => State::AwaitingApproval,
        Phase::Failed => State::Failed,
        Phase::Paused | Phase::Blocked => State::Blocked,
        _ => State::UnderWay,
    };
    let can_be_helped =
        |wait: &&Wait| !phase.is_moving() || matches!(wait, Wait::Room(_) | Wait::CallFailed { .. });
    let advice = wait.filter(can_be_helped).map(|wait| wait.remedy(&rollout.group, facts.log_group));
    (phase, state, rollout.status.clone(), advice)
}

fn with_freeze(facts: &Facts, (phase, state, summary, advice): Verdict) -> Verdict {
    let Some(freeze) = facts.freeze.as_ref().filter(|_| phase != Phase::Unmanaged) else {
        return (phase, state, summary, advice);
    };
    let summary = format!("{}. Its rollouts are {freeze}", summary.trim_end_matches('.'));
    (if phase == Phase::UpToDate { Phase::Paused } else { phase }, state, summary, advice)
}

fn with_troubles(Facts { group, troubles, .. }: &Facts, (phase, state, summary, advice): Verdict) -> Verdict {
    let (clauses, fixes): (Vec<String>, Vec<&str>) =
        troubles.clauses(group).into_iter().map(|(_, what, fix)| (what, fix)).unzip();
    if clauses.is_empty() || group.deleting {
        return (phase, state, summary, advice);
    }
    let (what, fix) = (clauses.join(", and "), fixes.join(" "));
    let degraded = if phase == Phase::Unmanaged { phase } else { Phase::Degraded };
    let both = Some(advice.map_or(fix.clone(), |advice| format!("{fix}\n{advice}")));
    match state {
        // Whatever else was found goes by a launch source that the group no longer has.
        _ if troubles.missing_template.is_some() => (degraded, State::Blocked, what, Some(fix)),
        State::Done if !troubles.leave_one_working(group) => (degraded, State::Blocked, what, both),
        State::Done => (degraded, state, format!("{}, but {what}", summary.trim_end_matches('.')), both),
        _ => (phase, state, format!("{}. {}", summary.trim_end_matches('.'), sentence(what)), both),
    }
}

fn at_rest(facts: &Facts) -> Verdict {
    let Facts { group, target, members, .. } = facts;
    let (typed, policy) = (argument(&group.name), group.policy());
    if group.deleting {
        return (Phase::Aborted, State::Failed, "the group is being deleted".into(), None);
    }
    let last_seen = facts.last_seen.clone().filter(|seen| seen.arn == group.arn);
    let mut last_seen = last_seen.unwrap_or_else(|| LastSeen::first(group, target, facts.latest));
    let will_roll = matches!(last_seen.update(target, &policy, facts.latest), Some(Trigger::Roll { .. }));
    let last = facts.latest.map(Rollout::last_of_note).filter(|last| last.is_of(group));
    let said = |last: &Rollout| last.status.trim_start_matches(&format!("{}: ", group.name)).to_owned();
    let failed = |last: &Rollout, advice| (Phase::of(last, facts.now), State::Failed, said(last), advice);
    let unfinished = last.filter(|last| last.outcome() != Some(Outcome::Succeeded));
    // Even with no instance left to replace: an alarm may have fired during the last bake.
    if let Some(last) = unfinished.filter(|last| last.targets.current.as_ref() == Some(target)) {
        let clear = format!(
            "To clear this failure: changeover roll {typed}. That replaces only instances that do not run {target}."
        );
        return failed(last, (last.outcome() == Some(Outcome::RolledBack)).then_some(clear));
    }

    let managed = |phase| if policy.is_managed() { phase } else { Phase::Unmanaged };
    let fix_settings = match policy.problems_text(" ") {
        _ if !policy.is_managed() => Some(format!(
            "changeover does not manage the group. Tag it changeover:mode=roll. To see what it needs: changeover doctor {typed}"
        )),
        problems => {
            problems.map(|problems| format!("Its tags block rollouts until they are fixed. {problems}"))
        }
    };
    if last.is_some_and(|last| last.has_failed_with(target)) {
        let summary = format!("the group launches {target} again, although its rollout failed");
        let advice = format!("Point it at a good source. To try this one again: changeover retry {typed}");
        return (Phase::Failed, State::Failed, summary, Some(advice));
    }
    if members.iter().all(|(_, matched)| *matched == Match::Current) {
        let summary = format!("every instance runs {target}");
        return (managed(Phase::UpToDate), State::Done, summary, fix_settings);
    }
    let outdated: Vec<&Member> =
        members.iter().filter(|it| it.1 == Match::Outdated).map(|it| &it.0).collect();
    let count = format!("{} of {} outdated", outdated.len(), counted(members.len(), "instance"));
    let verdict = |state, summary, advice| (managed(Phase::Outdated), state, summary, advice);
    if will_roll {
        let summary = format!("{count}; waiting for the rollout of {target} to start");
        return verdict(State::UnderWay, summary, None);
    } else if outdated.is_empty() {
        return verdict(State::UnderWay, "waiting for EC2 to describe its new instances".into(), None);
    } else if let Some(last) = last.filter(|last| skipped(last, target, &outdated)) {
        return verdict(State::Done, said(last), None);
    } else if let Some(last) = unfinished.filter(|last| last.targets.current.is_none()) {
        return failed(last, None);
    } else if unfinished.is_some_and(|last| last.targets.tried.contains(target)) {
        let summary = format!("the group launches {target}, which the last rollout did not finish");
        let advice = format!("To try again: changeover retry {typed}");
        return (Phase::Failed, State::Failed, summary, Some(advice));
    }
    let why = fix_settings.unwrap_or_else(|| match policy.mode {
        Some(Mode::Drain) => "changeover:mode=drain rolls only when asked.".into(),
        _ => "They predate changeover:mode=roll, were left by an earlier rollout, or AWS moved their image."
            .into(),
    });
    let advice = format!(
        "{why}\nTo see what would change: changeover plan {typed}. To start: changeover roll {typed}"
    );
    verdict(State::Blocked, format!("{count}, and no rollout will start"), Some(advice))
}

/// Whether `outdated` are only those that a successful rollout of `target` was told to leave.
fn skipped(last: &Rollout, target: &Target, outdated: &[&Member]) -> bool {
    last.outcome() == Some(Outcome::Succeeded)
        && last.targets.current.as_ref() == Some(target)
        && outdated.len() <= last.skipped as usize
        && outdated.iter().all(|member| member.protected || member.lifecycle == Lifecycle::Standby)
}
