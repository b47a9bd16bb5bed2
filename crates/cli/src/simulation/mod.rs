//! Deploys the product that ships into the simulator: its template, state machines and handlers.

mod deployment;
pub mod forward;
pub mod handlers;
pub mod logs;
pub mod rehearsal;
pub mod report;
pub mod summary;

use changeover_sim::Simulation;
pub use changeover_sim::{Frame, Injection, Options, Outcome, Reply, Scenario};

pub use self::deployment::{stack, stack_of};
use self::handlers::Handlers;

/// Sets a run up, for a caller that wants to step through it or to handle a bad scenario.
pub fn start(scenario: &Scenario, options: Options) -> anyhow::Result<Simulation> {
    let stack = stack_of(scenario)?;
    let mut simulation = Simulation::new(scenario, stack.clone(), options)?;
    simulation.deploy(Handlers::new(&stack, &simulation.connection())?);
    Ok(simulation)
}

/// Runs a scenario to its end.
///
/// # Panics
///
/// If the scenario's fleet cannot be built, which [`Scenario::parse`] rules out.
pub fn run(scenario: &Scenario, options: Options) -> Outcome {
    // With no subscriber the SDK draws a random number for each span, and `simulate` would not replay this run.
    let _logs = logs::Logs::discard();
    start(scenario, options).unwrap_or_else(|error| panic!("{error:#}")).run()
}

/// Reads a `--speed`: simulated seconds to the real one.
pub fn parse_speed(text: &str) -> Result<f64, String> {
    let speed = text.trim().trim_end_matches(['x', 'X']).parse().ok();
    speed
        .filter(|speed| (0.01..=1e6).contains(speed))
        .ok_or("it must be a number from 0.01 to 1000000".to_owned())
}
