//! The planner's promises, for any sizes, policy and order of events.

mod fresh;
mod world;

use changeover_core::fleet::Sizes;
use changeover_core::policy::Policy;
use changeover_core::rollout::{Heading, Order, Outcome, Request, Rollout, Step, Verb, decide, track};
use changeover_core::time::seconds;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::world::World;

#[derive(Clone, Debug)]
enum Event {
    Plan,
    /// The function dies after this many of the step's actions.
    Crash(usize),
    Scale(usize),
    Boot(usize),
    Release(usize),
    Terminate(usize),
    Resize(Sizes),
    Publish {
        flawed: bool,
    },
    Abort,
}

struct Run {
    world: World,
    policy: Policy,
    rollout: Rollout,
    orders: Vec<Order>,
    /// The sizes as the owner last wrote them.
    owners: Sizes,
}

impl Run {
    fn new(sizes: Sizes, tags: &[(String, String)]) -> Run {
        let mut world = World::new(sizes);
        world.image = 2;
        let policy = Policy::read(tags.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        assert_eq!(policy.problems, []);
        let rollout = Rollout::new("1".into(), "web", "web-1".into(), Request::default(), world.now);
        Run { world, policy, rollout, orders: Vec::new(), owners: sizes }
    }

    fn happen(&mut self, event: &Event) {
        let world = &mut self.world;
        world.now += seconds(2);
        match *event {
            Event::Plan => self.turn(None),
            Event::Crash(after) => self.turn(Some(after)),
            Event::Scale(pick) => world.scale(pick),
            Event::Boot(pick) => world.boot(pick),
            Event::Release(pick) => world.release(pick),
            Event::Terminate(pick) => world.terminate_any(pick),
            Event::Resize(sizes) => self.resize(sizes),
            Event::Publish { flawed } => (world.image, world.flawed) = (world.image + 1, flawed),
            Event::Abort => {
                self.orders.push(Order { verb: Verb::Abort, by: "test".into(), at: world.now, answers: None })
            }
        }
    }

    /// Nobody can see a write of the value that is already there, or tell whose write it is while
    /// the rollout is making the same one. So those are left out.
    fn resize(&mut self, sizes: Sizes) {
        let seen = [Some(self.world.sizes), self.rollout.ledger.as_ref().map(|ledger| ledger.held)];
        let differs = |it: &Sizes| it.min != sizes.min && it.desired != sizes.desired && it.max != sizes.max;
        let cut = sizes.max == self.owners.max && sizes.desired == sizes.max;
        if seen.iter().flatten().all(differs) && self.rollout.doing.is_none() && !cut {
            (self.world.sizes, self.owners) = (sizes, sizes);
            self.world.now += seconds(15);
            self.turn(None);
        }
    }

    fn turn(&mut self, crash_after: Option<usize>) {
        let Run { world, policy, rollout, .. } = self;
        let (fleet, now) = (world.fleet(), world.now);
        if !rollout.is_active() {
            return;
        }
        rollout.obey(&self.orders, now);
        rollout.enrol(&fleet, &world.facts(), policy, now);
        if !track(rollout, &fleet, policy, now) {
            return;
        }
        let step = decide(rollout, &fleet, policy, now);
        rollout.commit(&step, &fleet, now);
        let Step::Act { heading, actions, .. } = step else { return };
        let budgets = policy.budgets(self.owners.desired);
        for action in actions.iter().take(crash_after.unwrap_or(usize::MAX)) {
            let (serving, capacity, overfull) =
                (world.serving(), world.capacity(), world.capacity() > world.sizes.desired);
            world.perform(action);
            let starts_drain = world.capacity() < capacity;
            assert!(world.serving() >= serving.min(budgets.floor), "{action:?} goes below the floor");
            assert!(
                overfull || world.capacity() <= world.sizes.desired,
                "{action:?} lets Auto Scaling choose"
            );
            let giving_back = heading == Heading::Restore;
            assert!(
                giving_back || !starts_drain || world.draining() <= budgets.batch,
                "{action:?} exceeds the batch"
            );
        }
        let doing = rollout.doing.as_mut().unwrap();
        doing.claimed = Some(now);
        if crash_after.is_none() {
            (doing.ended, doing.done) = (Some(now), actions.len());
        }
    }

    /// Lets everything take its course, with no more trouble.
    fn finish(&mut self, mut random: fastrand::Rng) -> Outcome {
        for _ in 0..3000 {
            if let Some(outcome) = self.rollout.outcome() {
                return outcome;
            }
            let pick = random.usize(..);
            [Event::Scale(pick), Event::Plan, Event::Boot(pick), Event::Release(pick)]
                .iter()
                .for_each(|it| self.happen(it));
        }
        panic!("the rollout does not end: {:?}", self.rollout.waiting);
    }
}

fn sizes() -> impl Strategy<Value = Sizes> {
    (1..14u32, 0..4u32, 0..4u32).prop_map(|(desired, below, above)| Sizes {
        min: desired.saturating_sub(below),
        desired,
        max: desired + above,
    })
}

fn tags() -> impl Strategy<Value = Vec<(String, String)>> {
    let one_of = |values: &'static [&'static str]| prop::sample::select(values);
    let budgets = one_of(&[
        "",
        "batch=3",
        "batch=50% max-surge=1",
        "batch=100%",
        "batch=2 max-surge=5",
        "batch=2 max-unavailable=2",
        "batch=4 max-unavailable=25%",
        "batch=3 min-in-service=4",
        "strategy=stateful",
        "strategy=blue-green",
    ]);
    let pacing = one_of(&["", "pause=30s", "checkpoints=1,50% bake=1m", "warmup=20s"]);
    (budgets, pacing).prop_map(|(budgets, pacing)| {
        let settings = ["mode=roll", budgets, pacing]
            .into_iter()
            .flat_map(str::split_whitespace)
            .filter_map(|it| it.split_once('='));
        settings.map(|(name, value)| (format!("changeover:{name}"), value.to_owned())).collect()
    })
}

fn ordinary_event() -> impl Strategy<Value = Event> {
    let pick = || 0..100usize;
    prop_oneof![
        8 => Just(Event::Plan),
        1 => (0..4usize).prop_map(Event::Crash),
        6 => pick().prop_map(Event::Scale),
        5 => pick().prop_map(Event::Boot),
        3 => pick().prop_map(Event::Release),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        200 => ordinary_event(),
        4 => sizes().prop_map(Event::Resize),
        2 => (0..100usize).prop_map(Event::Terminate),
        2 => any::<bool>().prop_map(|flawed| Event::Publish { flawed }),
        1 => Just(Event::Abort),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, max_shrink_iters: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_it_keeps_its_budgets_ends_and_leaves_the_owners_sizes(
        sizes in sizes(), tags in tags(), events in prop::collection::vec(any_event(), 0..200), seed in any::<u64>()
    ) {
        let mut run = Run::new(sizes, &tags);
        events.iter().for_each(|event| run.happen(event));
        run.finish(fastrand::Rng::with_seed(seed));
        prop_assert_eq!(run.world.sizes, run.owners);
        prop_assert!(run.world.suspended.is_empty());
        prop_assert_eq!(run.world.count(|it| it.phase == changeover_core::fleet::Phase::Standby), 0);
    }

    #[test]
    fn left_alone_it_replaces_each_instance_with_one_launch(
        sizes in sizes(), tags in tags(), events in prop::collection::vec(ordinary_event(), 0..200), seed in any::<u64>()
    ) {
        let mut run = Run::new(sizes, &tags);
        events.iter().for_each(|event| run.happen(event));
        prop_assert_eq!(run.finish(fastrand::Rng::with_seed(seed)), Outcome::Succeeded);
        prop_assert_eq!(run.world.outdated(), 0);
        prop_assert_eq!(run.world.launched, 2 * sizes.desired + run.rollout.progress.corrections);
    }

    #[test]
    fn a_bad_image_costs_no_more_than_may_be_unavailable(sizes in sizes(), tags in tags(), seed in any::<u64>()) {
        let mut run = Run::new(sizes, &tags);
        run.world.flawed = true;
        prop_assert_eq!(run.finish(fastrand::Rng::with_seed(seed)), Outcome::Failed);
        prop_assert!(run.world.serving() >= run.policy.budgets(sizes.desired).floor);
        prop_assert_eq!(run.world.sizes, sizes);
    }
}
