//! A group as the planner sees it, read without changing anything.

pub mod differences;
pub mod obstacles;
pub mod pace;

use changeover_core::fleet::InstanceId;
use changeover_core::rollout::{Blocker, Census, Request, Rollout, Standing, State, track};
use changeover_core::watch::Watch;
use changeover_engine::aws::groups::Group;
use changeover_engine::rollout::{Look, Observation, Past};
use changeover_engine::{Engine, Result};
use jiff::Timestamp;

pub struct Survey {
    pub group: Group,
    /// The stored record: the rollout in progress, or else the last one.
    pub latest: Option<Rollout>,
    /// What the planner reasons from. It is never stored.
    pub rollout: Rollout,
    pub observation: Observation,
    past_limit: Option<Blocker>,
    pub now: Timestamp,
}

impl Survey {
    /// The first look that a rollout started by `request` would take.
    pub async fn of_request(engine: &Engine, group: Group, request: Request) -> Result<Survey> {
        let latest = engine.load::<Rollout>(&group.name).await?.value;
        Box::pin(Survey::first_look(engine, group, latest, request)).await
    }

    /// Through the rollout in progress, if there is one.
    pub async fn as_it_stands(engine: &Engine, name: &str) -> Result<Survey> {
        let latest = engine.load::<Rollout>(name).await?.value;
        let group = engine.existing_group(name).await?;
        let Some(mut rollout) = latest.clone().filter(Rollout::is_active) else {
            return Box::pin(Survey::first_look(engine, group, latest, Request::default())).await;
        };
        // It is not tracked: this look runs no checks, so it must not decide that an instance has booted.
        let observation = Box::pin(engine.observe(&group, &mut rollout, Look::ReadOnly)).await?;
        let now = engine.now().max(rollout.looked);
        Ok(Survey { group, latest, rollout, observation, past_limit: None, now })
    }

    async fn first_look(
        engine: &Engine,
        group: Group,
        latest: Option<Rollout>,
        request: Request,
    ) -> Result<Survey> {
        let watch = engine.load::<Watch>(&group.name).await?.value;
        let (seen, cluster) = watch.map_or((None, None), |watch| (Some(watch.seen), watch.cluster));
        let mut rollout = engine.new_rollout(&group.name, request, latest.as_ref(), seen);
        rollout.cluster = cluster;
        let observation = engine.observe(&group, &mut rollout, Look::ReadOnly).await?;
        let now = engine.now().max(latest.as_ref().map_or(Timestamp::MIN, |latest| latest.looked));
        track(&mut rollout, &observation.fleet, &observation.policy, now);
        let past_limit = engine.past_limit(&group).await?;
        Ok(Survey { group, latest, rollout, observation, past_limit, now })
    }

    pub fn census(&self) -> Census<'_> {
        Census::take(&self.observation.fleet, &self.rollout, &self.observation.policy, self.now)
    }

    pub fn active(&self) -> Option<&Rollout> {
        self.latest.as_ref().filter(|latest| latest.is_active())
    }

    /// Reads the tasks of the instances that are to be replaced.
    pub async fn inspect_due(&mut self, engine: &Engine) -> Result<()> {
        let busy = self.census().all(|standing| standing.is_due() && standing.tasks() > 0);
        let ids: Vec<InstanceId> = busy.iter().map(Standing::id).collect();
        Box::pin(engine.inspect(&mut self.observation, &ids)).await
    }
}

/// What an instance is doing, in one word.
pub fn activity(standing: &Standing) -> &'static str {
    let holds_work = standing.drain.is_some_and(|drain| drain.hold.is_some() && !drain.is_released());
    match standing.state {
        State::Booting => "booting",
        State::Serving => "serving",
        State::Doubtful | State::Down => "unready",
        State::Taken | State::Drained | State::Leaving if holds_work => "draining",
        State::Taken | State::Drained => "drained",
        State::Standby => "standby",
        State::Leaving | State::Gone => "leaving",
    }
}

/// A group's rollouts that have ended, newest first.
pub async fn past_rollouts(engine: &Engine, group: &str) -> Result<Vec<Rollout>> {
    let slots = engine.load_all::<Past>(&format!("{group}:")).await?;
    let records = slots.into_iter().filter_map(|slot| slot.value).map(|Past(rollout)| rollout);
    // The prefix of a group named `set` is that of every set, too.
    let mut past: Vec<Rollout> = records.filter(|rollout| rollout.group == group).collect();
    past.sort_by_key(|rollout| std::cmp::Reverse(rollout.ended));
    Ok(past)
}
