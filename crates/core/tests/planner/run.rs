//! Drives the planner over the toy group, and checks each action against the promises.

use changeover_core::drain::Claim;
use changeover_core::planner::Observation;
use changeover_core::policy::Policy;
use changeover_core::rollout::{
    Action, Order, Orders, Outcome, PendingStep, Request, Rollout, StateName, Step, Verb,
};
use changeover_core::time::seconds;
use changeover_core::{Lifecycle, Sizes, Units, gates};

use crate::ecs::Ecs;
use crate::world::{Flaw, Instance, World};

#[derive(Clone, Debug)]
pub struct Setup {
    pub sizes: Sizes,
    pub weights: Vec<u32>,
    /// For [`Ecs::new`]. With none the group is in no cluster.
    pub services: Vec<usize>,
    /// Such as `batch=2 pause=30s`.
    pub settings: String,
}

#[derive(Clone, Debug)]
pub enum Event {
    Plan,
    /// The function dies after this many of the step's actions.
    Crash(usize),
    Scale(usize),
    Boot(usize),
    Schedule(usize),
    Release(usize),
    Terminate(usize),
    Resize(Sizes),
    Publish(Option<Flaw>),
    Abort,
}

pub struct Run {
    pub world: World,
    pub ecs: Ecs,
    pub policy: Policy,
    pub rollout: Rollout,
    /// The sizes as the owner last wrote them.
    pub owners: Sizes,
    owner_scaled_in: bool,
    orders: Orders,
}

pub fn policy(settings: &str) -> Policy {
    let settings =
        ["mode=roll"].into_iter().chain(settings.split_whitespace()).filter_map(|it| it.split_once('='));
    Policy::with_overrides([], &settings.map(|(name, value)| (name.into(), value.into())).collect())
}

impl Run {
    pub fn new(setup: &Setup) -> Run {
        let mut world = World::new(setup.sizes, &setup.weights);
        let (ecs, policy) = (Ecs::new(&world, &setup.services), policy(&setup.settings));
        assert_eq!(policy.problems, []);
        world.image = 2;
        let rollout = Rollout::new("web", Request::default(), None, None, 0, world.now);
        Run {
            world,
            ecs,
            policy,
            rollout,
            owners: setup.sizes,
            owner_scaled_in: false,
            orders: Orders::default(),
        }
    }

    pub fn happen(&mut self, event: &Event) {
        let world = &mut self.world;
        world.now += seconds(2);
        match *event {
            Event::Plan => self.turn(None),
            Event::Crash(after) => self.turn(Some(after)),
            Event::Scale(pick) => world.scale(pick),
            Event::Boot(pick) => world.boot(pick),
            Event::Schedule(pick) => self.ecs.schedule(world, pick),
            Event::Release(pick) => {
                let is_empty = |it: &Instance| {
                    it.member.lifecycle.is_leaving() && self.ecs.on(&it.member.id).count() == 0
                };
                world.pick(pick, is_empty).map(|at| world.instances.remove(at));
            }
            Event::Terminate(pick) => world.terminate_any(pick),
            Event::Resize(sizes) => self.resize(sizes),
            Event::Publish(flaw) => (world.image, world.flaw) = (world.image + 1, flaw),
            Event::Abort => self.orders.orders.push(Order {
                verb: Verb::Abort,
                by: "test".into(),
                at: world.now,
                answers: None,
                id: None,
            }),
        }
    }

    /// Nobody can see a write of the value that is already there, or tell whose write it is while
    /// the rollout is making the same one. So those are left out.
    fn resize(&mut self, sizes: Sizes) {
        let seen = [Some(self.world.sizes), self.rollout.restore.sizes.as_ref().map(|it| it.held)];
        let differs = |it: &Sizes| it.changes_to(sizes).iter().all(Option::is_some);
        let cut = sizes.max == self.owners.max && sizes.desired == sizes.max;
        if seen.iter().flatten().all(differs) && self.rollout.pending.is_none() && !cut {
            self.owner_scaled_in |= sizes.desired < self.owners.desired;
            (self.world.sizes, self.owners) = (sizes, sizes);
            self.world.now += seconds(15);
            self.turn(None);
        }
    }

    pub fn serving(&self) -> Units {
        self.world.units(|it| it.member.lifecycle == Lifecycle::InService && self.ecs.is_active(it))
    }

    fn is_draining(&self, instance: &Instance) -> bool {
        instance.member.lifecycle.is_leaving() || self.ecs.drains.contains_key(&instance.member.id)
    }

    /// With the built-in gates judged.
    pub fn observe(&mut self) -> Observation {
        let Run { world, ecs, policy, rollout, .. } = self;
        let mut seen = Observation {
            rollout: rollout.clone(),
            fleet: world.fleet(),
            policy: policy.clone(),
            now: world.now,
        };
        seen.rollout.apply_orders(&self.orders, world.now);
        seen.rollout.note_members(&seen.fleet, &world.described(), policy, world.now);
        if !ecs.services.is_empty() {
            ecs.follow_drains(world, policy);
            ecs.observe(world, &mut seen);
        }
        gates::BUILT_IN.iter().for_each(|gate| gates::judge(*gate, &mut seen));
        seen
    }

    fn turn(&mut self, crash_after: Option<usize>) {
        if !self.rollout.is_active() {
            return;
        }
        let mut seen = self.observe();
        let mut step = seen.track().then(|| seen.decide());
        while let Some(Step::Inspect(what)) = &step {
            self.ecs.inspect(what, &mut seen.fleet);
            step = Some(seen.decide());
        }
        step.iter().for_each(|step| seen.commit(step));
        self.rollout = seen.rollout;
        let (Some(Step::Act { state, actions, .. }), now) = (step, self.world.now) else { return };
        let claimed = self.rollout.claim_step(now).unwrap();
        actions.iter().take(crash_after.unwrap_or(usize::MAX)).for_each(|action| self.perform(action, state));
        if crash_after.is_none() {
            assert!(
                self.rollout.end_step(now, &PendingStep { ended: Some(now), done: actions.len(), ..claimed })
            );
        }
    }

    fn perform(&mut self, action: &Action, state: StateName) {
        let draining = |run: &Run| run.world.instances.iter().filter(|it| run.is_draining(it)).count();
        let (budgets, restoring) = (self.policy.budgets(self.owners.desired), state == StateName::Restore);
        let (serving, drains, overfull) = (self.serving(), draining(self), self.world.would_scale_in());
        match action {
            Action::Drain(ids, claim) => {
                ids.iter().for_each(|id| self.ecs.drain(id, *claim, &self.world));
                let (world, ecs) = (&self.world, &self.ecs);
                let free: usize =
                    world.instances.iter().filter(|it| ecs.is_active(it)).map(|it| ecs.free_slots(it)).sum();
                let moving = ids.iter().flat_map(|id| ecs.on(id)).count();
                assert!(
                    draining(self) == drains || moving <= free,
                    "{action:?} moves {moving} tasks to {free} places"
                );
            }
            Action::Empty(ids) => ids.iter().for_each(|id| self.ecs.drain(id, Claim::MoveTasks, &self.world)),
            Action::Undrain(ids) => self.ecs.drains.retain(|id, _| !ids.contains(id)),
            Action::Terminate { instances, .. } if !restoring => {
                let old = self
                    .world
                    .instances
                    .iter()
                    .filter(|it| instances.contains(&it.member.id) && self.world.is_outdated(it));
                let mut services =
                    old.flat_map(|it| self.ecs.on(&it.member.id)).filter_map(|it| it.task.service());
                assert!(
                    services.all(|name| self.ecs.ran_on_new.contains(name)),
                    "{action:?} comes before proof"
                );
            }
            _ => {}
        }
        self.world.perform(action);
        assert!(self.serving() >= serving.min(budgets.floor), "{action:?} goes below the floor");
        // A weighted group's Terminate process is suspended, so the owner's own scale-in waits for it.
        let is_owners = self.owner_scaled_in
            && matches!(action, Action::Resume(all) if all.contains(&"Terminate".into()));
        assert!(overfull || is_owners || !self.world.would_scale_in(), "{action:?} lets Auto Scaling choose");
        // One instance may always drain, however heavy it is.
        let within_batch =
            draining(self) <= drains.max(1) || self.world.units(|it| self.is_draining(it)) <= budgets.batch;
        assert!(restoring || within_batch, "{action:?} exceeds the batch");
    }

    /// Lets everything take its course, with no more trouble.
    pub fn finish(&mut self, seed: u64) -> Outcome {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..3000 {
            if let Some(outcome) = self.rollout.outcome() {
                return outcome;
            }
            self.round(random.usize(..));
        }
        panic!("the rollout does not end: {}", self.rollout.status);
    }

    pub fn round(&mut self, pick: usize) {
        let events =
            [Event::Scale(pick), Event::Plan, Event::Boot(pick), Event::Schedule(pick), Event::Release(pick)];
        events.iter().for_each(|event| self.happen(event));
    }
}
