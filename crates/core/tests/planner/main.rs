//! The planner's promises, for any sizes, weights, services, policy and order of events.

mod cases;
mod ecs;
mod gates;
mod run;
mod status;
mod world;

use changeover_core::rollout::Outcome;
use changeover_core::{Lifecycle, Sizes, Units};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use self::run::{Event, Run, Setup};
use self::world::Flaw;

/// These always add an instance, so they suit any weights and leave room for any tasks.
const SURGING: &[&str] =
    &["", "batch=3", "batch=50% max-surge=1", "batch=100%", "batch=2 max-surge=5", "strategy=blue-green"];
const SPARING: &[&str] = &[
    "batch=2 max-unavailable=2",
    "batch=4 max-unavailable=25%",
    "batch=3 min-in-service=4",
    "strategy=stateful",
];

fn sizes() -> impl Strategy<Value = Sizes> {
    (1..14u32, 0..4u32, 0..4u32).prop_map(|(desired, below, above)| {
        Sizes::new(desired.saturating_sub(below), desired, desired + above)
    })
}

fn setup(
    weights: impl Strategy<Value = Vec<u32>>,
    services: impl Strategy<Value = Vec<usize>>,
    budgets: Vec<&'static str>,
) -> impl Strategy<Value = Setup> {
    let pacing = select(&["", "pause=30s", "checkpoints=1,50% bake=1m", "warmup=20s"][..]);
    (sizes(), weights, services, select(budgets), pacing).prop_map(
        |(sizes, weights, services, budgets, pacing)| Setup {
            sizes,
            weights,
            services,
            settings: format!("{budgets} {pacing}"),
        },
    )
}

fn plain() -> impl Strategy<Value = Setup> {
    setup(Just(vec![1]), Just(Vec::new()), [SURGING, SPARING].concat())
}

fn weighted() -> impl Strategy<Value = Setup> {
    setup(prop::collection::vec(1..5u32, 1..4), Just(Vec::new()), SURGING.to_vec())
}

/// Up to three services, which fill up to three quarters of the cluster.
fn clustered() -> impl Strategy<Value = Setup> {
    setup(select(vec![vec![1], vec![2]]), prop::collection::vec(1..5usize, 1..4), SURGING.to_vec())
}

/// With no surge, so that the tasks of the next instance often fit nowhere.
fn tight() -> impl Strategy<Value = Setup> {
    let budgets = vec!["max-surge=0 max-unavailable=1", "max-surge=0 max-unavailable=3 batch=3"];
    setup(Just(vec![1]), prop::collection::vec(1..3usize, 3..=ecs::SLOTS), budgets)
}

fn any_setup() -> impl Strategy<Value = Setup> {
    prop_oneof![plain(), weighted(), clustered()]
}

fn ordinary_event() -> impl Strategy<Value = Event> {
    let pick = || 0..100usize;
    prop_oneof![
        8 => Just(Event::Plan),
        1 => (0..4usize).prop_map(Event::Crash),
        6 => pick().prop_map(Event::Scale),
        5 => pick().prop_map(Event::Boot),
        4 => pick().prop_map(Event::Schedule),
        3 => pick().prop_map(Event::Release),
    ]
}

fn events(event: impl Strategy<Value = Event>) -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec(event, 0..200)
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        200 => ordinary_event(),
        4 => sizes().prop_map(Event::Resize),
        2 => (0..100usize).prop_map(Event::Terminate),
        2 => prop::option::of(Just(Flaw::NeverBoots)).prop_map(Event::Publish),
        1 => Just(Event::Abort),
    ]
}

/// A cluster that is shrunk, or loses hosts for good, may have no room for its tasks, and rightly waits.
fn cluster_event() -> impl Strategy<Value = Event> {
    prop_oneof![200 => ordinary_event(), 2 => Just(Event::Publish(None)), 1 => Just(Event::Abort)]
}

fn after(setup: &Setup, events: &[Event]) -> Run {
    let mut run = Run::new(setup);
    events.iter().for_each(|event| run.happen(event));
    run
}

fn assert_restored(run: &Run) {
    assert_eq!(run.world.sizes, run.owners);
    assert!(run.world.suspended.is_empty());
    assert_eq!(run.world.units(|it| it.member.lifecycle == Lifecycle::Standby), Units::ZERO);
    let mut staying = run.world.instances.iter().filter(|it| it.member.lifecycle.is_capacity());
    assert!(staying.all(|it| !run.ecs.drains.contains_key(&it.member.id)), "a host is left DRAINING");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, max_shrink_iters: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_it_keeps_its_budgets_ends_and_leaves_the_owners_sizes(
        setup in prop_oneof![2 => plain(), 1 => weighted()], events in events(any_event()), seed: u64
    ) {
        let mut run = after(&setup, &events);
        run.finish(seed);
        assert_restored(&run);
    }

    #[test]
    fn in_a_tight_cluster_it_drains_only_what_fits(setup in tight(), seed: u64) {
        let mut run = Run::new(&setup);
        (0..60).for_each(|round| run.round(round));
        run.happen(&Event::Abort);
        run.finish(seed);
        assert_restored(&run);
    }

    #[test]
    fn in_a_cluster_it_terminates_only_on_proof(
        setup in clustered(), events in events(cluster_event()), seed: u64
    ) {
        let mut run = after(&setup, &events);
        run.finish(seed);
        assert_restored(&run);
    }

    #[test]
    fn left_alone_it_replaces_every_instance(setup in any_setup(), events in events(ordinary_event()), seed: u64) {
        let before = Run::new(&setup).world.launched;
        let mut run = after(&setup, &events);
        prop_assert_eq!(run.finish(seed), Outcome::Succeeded, "{}", run.rollout.status);
        prop_assert_eq!(run.world.units(|it| run.world.is_outdated(it)), Units::ZERO);
        if setup.weights == [1] {
            prop_assert_eq!(run.world.launched, 2 * before + run.rollout.progress.corrections, "a launch in vain");
        }
    }

    #[test]
    fn an_image_that_never_boots_costs_no_more_than_may_be_unavailable(setup in any_setup(), seed: u64) {
        let mut run = Run::new(&setup);
        run.world.flaw = Some(Flaw::NeverBoots);
        prop_assert_eq!(run.finish(seed), Outcome::Failed);
        prop_assert!(run.serving() >= run.policy.budgets(setup.sizes.desired).floor);
        assert_restored(&run);
    }

    #[test]
    fn an_image_that_crashes_tasks_fails_with_every_service_whole(setup in clustered(), seed: u64) {
        let mut run = Run::new(&setup);
        run.world.flaw = Some(Flaw::CrashesTasks);
        prop_assert_eq!(run.finish(seed), Outcome::Failed);
        for (name, desired) in &run.ecs.services {
            prop_assert!(run.ecs.healthy(name) >= *desired, "{name} is short");
        }
        assert_restored(&run);
    }
}
