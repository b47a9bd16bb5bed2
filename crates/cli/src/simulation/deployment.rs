//! The template and state machines that ship, embedded for the simulator.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use changeover_sim::{Scenario, Stack};

const TEMPLATE: &str = include_str!("../../../../infra/template.yaml");
const STATE_MACHINES: [(&str, &str); 4] = [
    ("timer.asl.json", include_str!("../../../../statemachine/timer.asl.json")),
    ("rollout.asl.json", include_str!("../../../../statemachine/rollout.asl.json")),
    ("retype.asl.json", include_str!("../../../../statemachine/retype.asl.json")),
    ("wait.asl.json", include_str!("../../../../statemachine/wait.asl.json")),
];

/// What the template deploys with its defaults, and with a probe.
pub fn stack() -> Arc<Stack> {
    static STACK: LazyLock<Arc<Stack>> = LazyLock::new(|| {
        Arc::new(
            Stack::load(TEMPLATE, &STATE_MACHINES, &BTreeMap::new())
                .unwrap_or_else(|error| panic!("{error}")),
        )
    });
    STACK.clone()
}

/// The same, with the parameters in the scenario's `[stack]`.
pub fn stack_of(scenario: &Scenario) -> anyhow::Result<Arc<Stack>> {
    Ok(if scenario.stack.is_empty() {
        stack()
    } else {
        Arc::new(Stack::load(TEMPLATE, &STATE_MACHINES, &scenario.stack)?)
    })
}
