//! The planner: a rollout's next step, from one observation and the record.
//!
//! One pass is [`Observation::track`], [`Observation::decide`] and [`Observation::commit`].

pub mod barriers;
mod borrow;
mod busy;
mod canaries;
mod capacity;
mod context;
mod control_group;
mod ending;
pub mod estimate;
mod extra;
mod failure;
mod final_fleet;
mod forecast;
mod observation;
pub mod pick;
pub mod preflight;
pub mod processes;
pub mod proof;
mod queue;
mod recovery;
mod repack;
pub mod restore;
mod retype;
mod room;
mod sentence;
mod spare;
mod stand_down;
mod standstill;
mod stray;
mod surplus;
mod terminate;
mod view;
pub mod waits;
pub mod zones;

pub use self::context::PlanContext;
pub use self::forecast::{Forecast, forecast};
pub use self::observation::{Observation, Turn};
pub use self::queue::queue;
pub use self::sentence::tally;
pub use self::view::{InstanceView, State, ids};
use crate::policy::Handling;
use crate::rollout::{
    Action, Barrier, Decision, Direction, Ending, Inspection, Outcome, Role, StateName, Step, Wait, WaitMode,
};
use crate::text::counted;
use crate::time::{STALE, passed, seconds};
use crate::{HostStatus, Units, WayBack, strategy};

fn next(cx: &PlanContext) -> Decision {
    match wanted(cx) {
        Decision::Step(step) => busy::clear_the_way(cx, &step).unwrap_or(step).into(),
        decision => decision,
    }
}

fn wanted(cx: &PlanContext) -> Decision {
    if let Some(decision) = retype::carry_on(cx) {
        return decision;
    }
    if let Some(ending) = cx.rollout.ending() {
        return match restore::everything(cx, ending) {
            Decision::Step(Step::Finish(_)) if ending::needs_way_back(cx, ending) => {
                Inspection::WayBack.into()
            }
            decision => decision,
        };
    }
    let paused = || cx.rollout.paused.then(|| hold_for_person(cx, Wait::Paused));
    // Pointing back comes before all else, for as long as nothing is in its way.
    let is_clear = cx.rollout.refused.is_none() && cx.fleet.conflicting_update.is_none();
    (point_back(cx).filter(|_| is_clear))
        .or_else(|| put_back_spared(cx).or_else(|| held_up(cx)).map(Decision::Step))
        .or_else(|| point_back(cx))
        .or_else(|| control_group::failed_elsewhere(cx))
        .or_else(|| stand_down::follow_groups_ahead(cx))
        .or_else(|| start(cx))
        .or_else(|| control_group::take_baseline(cx))
        .or_else(|| failure::find(cx))
        .or_else(|| stand_down::next(cx))
        .or_else(|| paused().or_else(|| prepare(cx)).or_else(|| control_group::hold(cx)).map(Decision::Step))
        .unwrap_or_else(|| replace(cx))
}

/// Instances that were taken and are not to go now: the target turned back to theirs, the rollout has
/// stalled, or they await a proof that no instance can give.
fn put_back_spared(cx: &PlanContext) -> Option<Step> {
    let all = matches!(cx.rollout.direction, Direction::Stalled { .. }) || cx.rollout.is_repointing();
    // A task that found no other place may be waiting for an instance that was drained for its room.
    let is_just_paused = cx.rollout.paused && !cx.stops_short();
    let stands_still = || all || is_just_paused || held_up(cx).or_else(|| control_group::hold(cx)).is_some();
    let is_spared = |it: &InstanceView| match it.state {
        State::Taken => all || !it.is_old() || proof::is_out_of_reach(cx, it) || has_lost_its_slot(cx, it),
        State::Emptying => stands_still(),
        _ => false,
    };
    restore::put_back(cx, &cx.all(is_spared))
}

/// Its drain has failed to begin, and others have begun meanwhile.
fn has_lost_its_slot(cx: &PlanContext, view: &InstanceView) -> bool {
    let is_open = view.host.is_some_and(|host| host.status == HostStatus::Active)
        && view.drain.is_none_or(|drain| drain.registrations.is_empty() || !drain.is_draining());
    let others = || cx.units(|it| it.is_draining() && it.member.id != view.member.id);
    is_open && view.member.gate.is_none() && others() >= cx.budgets.batch
}

fn held_up(cx: &PlanContext) -> Option<Step> {
    if let Direction::Stalled { failure } = &cx.rollout.direction {
        if cx.fleet.way_back == WayBack::Unread {
            return Some(Step::Inspect(Inspection::WayBack));
        }
        let no_way_back = cx.fleet.way_back.why_closed().cloned();
        return Some(hold_for_person(cx, Wait::Stalled { failure: failure.clone(), no_way_back }));
    }
    if let Some(problems) = cx.policy.problems_text(" ") {
        return Some(waits::for_person(Wait::BadTags(problems)));
    }
    let wait = Wait::ConflictingUpdate(cx.fleet.conflicting_update.clone()?);
    Some(processes::resume(cx, &["Launch"]).unwrap_or(Step::Wait(wait, WaitMode::UntilWoken(seconds(20)))))
}

fn hold_for_person(cx: &PlanContext, wait: Wait) -> Step {
    processes::hold(cx).unwrap_or_else(|| waits::for_person(wait))
}

fn point_back(cx: &PlanContext) -> Option<Decision> {
    let (target, targets) = (&cx.fleet.target, &cx.rollout.targets);
    cx.rollout.is_repointing().then(|| match (&cx.fleet.way_back, &targets.previous) {
        _ if !targets.tried.contains(target) => {
            Decision::Repointed(format!("The group now launches {target}"))
        }
        (WayBack::Unread, _) => Inspection::WayBack.into(),
        (WayBack::Open, Some(previous)) => {
            let repoint = || Step::act(StateName::Restore, Action::Repoint(previous.clone())).into();
            failure::refused_too_long(cx).map_or_else(repoint, Decision::NoWayBack)
        }
        (closed, _) => Decision::NoWayBack(closed.why_closed().cloned().unwrap_or_default()),
    })
}

fn start(cx: &PlanContext) -> Option<Decision> {
    let due = cx.count(|it| it.is_due() || it.is_left(Handling::Wait));
    if cx.rollout.progress.total == 0 && due > 0 {
        return Some(Decision::SetTotal(due));
    }
    if cx.rollout.underway.is_some() {
        return None;
    }
    if cx.any(|it| it.role == Role::Unknown && it.is_present()) {
        return Some(waits::for_instances(cx).into());
    }
    // A set's instances are tagged one by one, and EC2 takes a moment to show that.
    if cx.fleet.group.is_set() && !passed(cx.rollout.targets.since, STALE, cx.now) {
        return Some(Step::poll(Wait::Settling, STALE).into());
    }
    if due == 0 && cx.fleet.outdated_warm.is_empty() && !follows_replacement(cx) {
        return Some(succeed(cx));
    }
    if preflight::insists_on_rollback(cx) && cx.fleet.way_back == WayBack::Unread {
        return Some(Inspection::WayBack.into());
    }
    Some(match preflight::blockers(cx).into_iter().next() {
        Some(blocker) if blocker.is_refusal() => {
            Decision::End(Ending { outcome: Outcome::Failed, reason: blocker.refusal() }, 0)
        }
        Some(blocker) => waits::for_person(Wait::Blocked(blocker)).into(),
        None => waits::for_standstill(cx)
            .or_else(|| waits::for_rollout_elsewhere(cx))
            .map_or(Decision::Begin, Decision::Step),
    })
}

/// Auto Scaling is replacing the last old instances itself. Their successors still have to pass the gates and keep the
/// services whole, unless the rollout would have to wait to see that.
fn follows_replacement(cx: &PlanContext) -> bool {
    !cx.rollout.is_rolling_back()
        && cx.any(|it| it.is_old_and_leaving())
        && cx.expects_instances()
        && cx.standstill.is_none()
        && preflight::blockers(cx).is_empty()
}

/// Everything that is changed in the group before an instance is touched.
fn prepare(cx: &PlanContext) -> Option<Step> {
    renew_warm_pool(cx).or_else(|| processes::hold(cx)).or_else(|| {
        let extra = cx.sizes.extra().max(cx.surge_to_hold(cx.outdated()));
        let state = if extra > Units::ZERO { StateName::Surge } else { StateName::Restore };
        (cx.sizes.held != cx.sizes.with_extra(extra)).then(|| cx.resize(state, extra))
    })
}

/// The pool goes first, or else its outdated instances would be the surge.
fn renew_warm_pool(cx: &PlanContext) -> Option<Step> {
    let outdated = &cx.fleet.outdated_warm;
    (!outdated.is_empty()).then(|| {
        match outdated.iter().all(|id| cx.rollout.progress.discarded.contains(id)) {
            true => Step::poll(Wait::WarmPool, waits::backoff(cx).max(seconds(10))),
            false => Step::act(StateName::Terminate, Action::DiscardWarm(outdated.clone())),
        }
    })
}

fn replace(cx: &PlanContext) -> Decision {
    if cx.must_cancel_borrowing() {
        return processes::cancel_launches(cx).into();
    }
    let decision = if let Some(decision) =
        surplus::follow_drains(cx).map(Decision::Step).or_else(|| terminate::taken(cx))
    {
        decision
    } else if cx.any(|it| it.is_queued()) && cx.standstill.is_none() {
        pick::next_batch(cx)
    } else if !cx.taken().is_empty() {
        proof::wait_for_taken(cx).into()
    } else {
        return conclude(cx);
    };
    match &decision {
        Decision::Step(Step::Wait(
            Wait::Drain { .. } | Wait::Proof { .. } | Wait::Service { .. } | Wait::Room(_),
            _,
        )) => borrow::for_stranded(cx, false).map_or(decision, Decision::Step),
        _ => decision,
    }
}

/// Nothing more is to be terminated.
fn conclude(cx: &PlanContext) -> Decision {
    let returned = (borrow::for_stranded(cx, true).map(Decision::Step).or_else(|| surplus::sizes(cx)))
        .or_else(|| waits::until_replaced(cx).map(Decision::Step))
        .or_else(|| surplus::overshoot(cx));
    if let Some(decision) = returned {
        return decision;
    }
    if let Some(left) = cx.all(|it| it.is_left(Handling::Wait)).first() {
        let wait = if left.state == State::Standby { Wait::Standby } else { Wait::Protected };
        return Step::Wait(wait(left.id()), WaitMode::UntilWoken(waits::backoff(cx))).into();
    }
    if let Some(decision) = zones::correction(cx) {
        return decision;
    }
    let bake = barriers::wait_at(cx, Barrier::End).filter(|_| strategy::of(cx).rules().has_checkpoints);
    bake.or_else(|| recovery::confirm_whole(cx)).unwrap_or_else(|| succeed(cx))
}

fn succeed(cx: &PlanContext) -> Decision {
    let skipped = cx.all(|it| it.is_left(Handling::Skip));
    let names: Vec<String> = skipped.iter().take(20).map(|it| it.id().0).collect();
    let note = match skipped.len() {
        0 => String::new(),
        count => format!(", and skipped {count} in standby or protected from scale-in: {}", names.join(" ")),
    };
    let (outcome, reason) = match &cx.rollout.direction {
        Direction::Back { cause, changed } => (
            Outcome::RolledBack,
            format!("{}. {}", cause.trim_end_matches('.'), changed.as_deref().unwrap_or_default()),
        ),
        _ => (
            Outcome::Succeeded,
            format!("{} {}", sentence::verb(cx), counted(cx.rollout.replaced, "instance")),
        ),
    };
    Decision::End(Ending { outcome, reason: reason + &note }, skipped.len() as u32)
}
