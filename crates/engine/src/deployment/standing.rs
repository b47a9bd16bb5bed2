//! Whether a group runs what it would launch now, and if not, whether it is going to.

use changeover_core::fleet::{Member, Phase};
use changeover_core::launch::{Match, Target};
use changeover_core::policy::Mode;
use changeover_core::rollout::{Outcome, Rollout, Urgency, Wait, Waiting, quoted};
use changeover_core::time::passed;
use changeover_core::watch::{Notice, Watch};
use jiff::Timestamp;
use serde::Serialize;

use crate::aws::groups::Group;
use crate::rollout::Intent;
use crate::{Engine, Result};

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
    /// The group has been given another target. Only [`Engine::follow`] can tell.
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Standing {
    pub target: Target,
    pub state: State,
    /// Names the group, and says what to do where there is something to do.
    pub sentence: String,
    /// The id of the rollout in progress.
    pub rollout: Option<String>,
    /// The targets that a rollback is undoing, or has undone.
    #[serde(skip)]
    pub(super) undone: Vec<Target>,
}

impl Engine {
    /// One look, which writes nothing. To wait for a change that was just made, use [`Engine::follow`].
    pub async fn standing(&self, name: &str) -> Result<Standing> {
        // A rollout is stored before the watch that accounts for it, so in this order none is missed.
        let watch = self.load::<Watch>(name).await?.value;
        let last = self.load::<Rollout>(name).await?.value;
        let group = self.existing_group(name).await?;
        let target = self.target(&group).await?;
        let (state, sentence) = match last.as_ref().filter(|last| last.is_active()) {
            Some(active) => {
                let intent = self.load::<Intent>(name).await?.value.filter(|it| it.rollout == active.id);
                let unheard = intent.is_some_and(|intent| intent.orders.len() > active.orders.len());
                in_progress(active, &target, unheard, self.now())
            }
            None => self.at_rest(&group, &target, watch, last.as_ref()).await?,
        };
        let going_back = |last: &&Rollout| {
            last.is_going_back() || last.ending().is_some_and(|it| it.outcome == Outcome::RolledBack)
        };
        Ok(Standing {
            target,
            state,
            sentence,
            undone: last.as_ref().filter(going_back).map(|last| last.tried.clone()).unwrap_or_default(),
            rollout: last.filter(Rollout::is_active).map(|active| active.id),
        })
    }

    async fn at_rest(
        &self,
        group: &Group,
        target: &Target,
        watch: Option<Watch>,
        last: Option<&Rollout>,
    ) -> Result<(State, String)> {
        let (name, typed, policy) = (&group.name, quoted(&group.name), group.policy());
        if group.deleting {
            return Ok((State::Failed, format!("{name}: the group is being deleted.")));
        }
        let watch = watch.filter(|watch| watch.arn == group.arn);
        let first_sight = || match group.is_set() {
            true => Watch::of_set(&group.arn, last),
            false => Watch::new(&group.arn, target, last),
        };
        let notice = watch.unwrap_or_else(first_sight).notice(target, &policy, last);
        // An earlier group of the same name may have left its record behind.
        let created = group.described.created_time().map_or(i64::MIN, |time| time.secs());
        let last = last.filter(|last| last.started.as_second() >= created);
        let unfinished = last.filter(|last| last.outcome() != Some(Outcome::Succeeded));
        // Even with no instance left to replace: an alarm may have fired during the last bake.
        if let Some(last) = unfinished.filter(|last| last.target.as_ref() == Some(target)) {
            let way_out = match last.outcome() {
                Some(Outcome::RolledBack) => format!(" To accept what it runs now: changeover roll {typed}"),
                _ => String::new(),
            };
            return Ok((State::Failed, format!("{}{way_out}", last.status)));
        }

        let doubtful = self.outdated(group, target).await?;
        if doubtful.is_empty() {
            return Ok((State::Done, format!("{name}: every instance runs {target}.")));
        }
        if matches!(notice, Notice::Roll { .. }) {
            return Ok((State::UnderWay, format!("{name}: waiting for the rollout of {target} to start.")));
        }
        let outdated = self.outdated_among(doubtful, target, Match::Outdated).await?;
        if outdated.is_empty() {
            return Ok((State::UnderWay, format!("{name}: waiting for EC2 to describe its new instances.")));
        }
        if let Some(last) = last.filter(|last| skipped(last, target, &outdated)) {
            return Ok((State::Done, last.status.clone()));
        }
        if let Some(last) = unfinished.filter(|last| last.target.is_none()) {
            return Ok((State::Failed, last.status.clone()));
        }
        if unfinished.is_some_and(|last| last.tried.contains(target)) {
            let sentence = format!(
                "{name}: the group launches {target}, which the last rollout did not finish. To try again: \
                 changeover retry {typed}"
            );
            return Ok((State::Failed, sentence));
        }
        let problems = policy.objection(" ").unwrap_or_default();
        let why = match policy.mode {
            None | Some(Mode::Off) => {
                "changeover does not manage the group. Tag it changeover:mode=roll".into()
            }
            _ if !problems.is_empty() => format!("its tags block rollouts. {problems} Mend them"),
            Some(Mode::Drain) => "changeover:mode=drain rolls only when asked. Ask for it".into(),
            Some(Mode::Roll) => "they predate changeover:mode=roll, were left by an earlier rollout, or AWS \
                                 moved their image. Ask for a rollout"
                .to_owned(),
        };
        let sentence = format!(
            "{name}: {} of its instances do not run {target}, and no rollout will start: {why}, with: \
             changeover roll {typed}",
            outdated.len()
        );
        Ok((State::Blocked, sentence))
    }
}

/// Whether `outdated` are only those that a successful rollout of `target` was told to leave.
fn skipped(last: &Rollout, target: &Target, outdated: &[Member]) -> bool {
    last.outcome() == Some(Outcome::Succeeded)
        && last.target.as_ref() == Some(target)
        && outdated.len() <= last.skipped as usize
        && outdated.iter().all(|member| member.protected || member.phase == Phase::Standby)
}

/// `unheard` says that an operator has given an order that the rollout has not taken in yet.
fn in_progress(rollout: &Rollout, target: &Target, unheard: bool, now: Timestamp) -> (State, String) {
    let status = format!("{}: {}.", rollout.group, rollout.status.trim_end_matches('.'));
    let Some(Waiting { wait, since }) = rollout.waiting.as_ref().filter(|_| !unheard) else {
        return (State::UnderWay, status);
    };
    let same_target = rollout.target.as_ref() == Some(target);
    let state = match (wait, wait.urgency()) {
        (Wait::Approval, _) if same_target => State::AwaitingApproval,
        (Wait::Approval, _) => return (State::UnderWay, status),
        (Wait::Stalled { .. }, _) if same_target => State::Failed,
        (Wait::Paused | Wait::BadTags(_), _) | (_, Urgency::NeedsAPerson) => State::Blocked,
        (_, Urgency::IfItLasts) if passed(*since, rollout.alert_after, now) => State::Blocked,
        _ => return (State::UnderWay, status),
    };
    (state, format!("{status} {}", wait.remedy(&rollout.group)))
}
