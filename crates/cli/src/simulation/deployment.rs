//! The template and state machines that ship, embedded for the simulator.

use std::sync::{Arc, LazyLock};

use changeover_sim::Stack;

const TEMPLATE: &str = include_str!("../../../../infra/template.yaml");
const STATE_MACHINES: [(&str, &str); 4] = [
    ("timer.asl.json", include_str!("../../../../statemachine/timer.asl.json")),
    ("rollout.asl.json", include_str!("../../../../statemachine/rollout.asl.json")),
    ("retype.asl.json", include_str!("../../../../statemachine/retype.asl.json")),
    ("wait.asl.json", include_str!("../../../../statemachine/wait.asl.json")),
];

/// What the template deploys, with every optional part switched on.
pub fn stack() -> Arc<Stack> {
    static STACK: LazyLock<Arc<Stack>> = LazyLock::new(|| {
        Arc::new(Stack::load(TEMPLATE, &STATE_MACHINES).unwrap_or_else(|error| panic!("{error}")))
    });
    STACK.clone()
}
