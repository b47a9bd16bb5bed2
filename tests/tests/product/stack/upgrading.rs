//! Upgrading the stack while it has work under way.
//!
//! `released` holds release 0.1.0's state machine, and three moments of its run of `scenario.toml`:
//! the calls that had changed the fleet, the table's items, and the payload that `Plan` had returned.

use changeover::simulation::handlers::Handlers;
use changeover_sim::api::Service;
use changeover_sim::time::{Moment, SECOND};
use changeover_sim::wire::Request;
use changeover_sim::{Code, Connection, Failure, Simulation};
use changeover_tests::{Injection, Options, complaint, scenario};
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{UPDATE, fleet, load, read};

const RELEASED_MACHINE: &str = include_str!("released/rollout.asl.json");

const NOTHING_LOST: &str = r#"
    [expect]
    "rollouts.count" = 1
    "rollouts.0.outcome" = "succeeded"
    "groups.web.outdated" = 0
    "groups.web.launched" = 3
    "groups.web.min" = 3
    "groups.web.desired" = 3
    "groups.web.max" = 3
    "groups.web.suspended" = []
    "services.api.lowest_healthy" = 3
    "tasks.killed" = 0
    "usage.function_errors" = 0
    alerts = []
"#;

/// An execution keeps the definition that it started with, so today's handlers must serve each
/// released one. Every new set of handlers starts with nothing in memory.
#[test]
fn an_upgrade_during_a_rollout_loses_nothing() {
    let stack = load(&read("infra/template.yaml"), &[("rollout.asl.json", RELEASED_MACHINE)]);
    let text = fleet(NOTHING_LOST, "mode=roll pause=30s", &[UPDATE]);
    let mut simulation = Simulation::new(&scenario(&text), stack.clone(), Options::default()).unwrap();
    for second in (0..900).step_by(45) {
        simulation.deploy(Handlers::new(&stack, &simulation.connection()).unwrap());
        simulation.run_until(Moment(second * SECOND));
    }
    complaint(&simulation.run()).inspect(|complaint| panic!("{complaint}"));
}

#[derive(Deserialize)]
struct Stored {
    second: u64,
    execution: String,
    payload: Value,
    /// Each has its second, service, operation and input.
    calls: Vec<(u64, String, String, Value)>,
    items: Vec<Value>,
}

/// Stands in for the released functions. It makes each call that is injected, and ignores other events.
struct Replay(Connection);

impl Code for Replay {
    fn invoke(&self, _: usize, event: Value) -> LocalBoxFuture<'static, Result<Value, Failure>> {
        let connection = self.0.clone();
        Box::pin(async move {
            if let Ok((service, target, input)) = serde_json::from_value::<(String, String, Value)>(event) {
                let (authorization, body) = (format!("{service}/aws4_request"), input.to_string().into());
                let reply =
                    connection.send(&Request { authorization, target, body, ..Request::default() }).await;
                assert_eq!(reply.unwrap().status(), 200, "{input}");
            }
            Ok(Value::Null)
        })
    }

    fn run(&self, line: &str) -> LocalBoxFuture<'static, Result<String, String>> {
        panic!("the scenario has no command, but ran {line}")
    }
}

fn injection((second, service, operation, input): (u64, String, String, Value)) -> Injection {
    let function = if operation.contains("Lifecycle") { "sweeper" } else { "batch-step" };
    let at = Moment(second * SECOND + SECOND / 2);
    Injection { at, function: function.into(), event: json!([service, operation, input]) }
}

fn finish(stored: &str) {
    let stored: Stored = serde_json::from_str(stored).unwrap();
    // The execution starts at 11 s, as it did. It idles until the upgrade, and goes on from after `Plan`.
    let mut machine: Value = RELEASED_MACHINE.parse().unwrap();
    machine["StartAt"] = json!("Replay");
    machine["States"]["Replay"] =
        json!({ "Type": "Wait", "Seconds": stored.second + 2 - 11, "Next": "Next step" });
    let stack = load(&read("infra/template.yaml"), &[("rollout.asl.json", &machine.to_string())]);
    let variable = |name| stack.functions.iter().find_map(|it| it.environment.get(name)).unwrap();
    let text = format!("{}{NOTHING_LOST}", include_str!("released/scenario.toml"));
    let options =
        Options { injections: stored.calls.into_iter().map(injection).collect(), ..Options::default() };
    let mut simulation = Simulation::new(&scenario(&text), stack.clone(), options).unwrap();

    simulation.deploy(Replay(simulation.connection()));
    simulation.run_until(Moment(11 * SECOND));
    let input = json!({
        "stateMachineArn": variable("CHANGEOVER_ROLLOUT_MACHINE"),
        "name": stored.execution,
        "input": stored.payload.to_string(),
    });
    simulation.call(Service::StepFunctions, "StartExecution", input).unwrap();
    simulation.run_until(Moment((stored.second + 1) * SECOND));
    for item in stored.items {
        let input = json!({ "TableName": variable("CHANGEOVER_TABLE"), "Item": item });
        simulation.call(Service::DynamoDb, "PutItem", input).unwrap();
    }

    simulation.deploy(Handlers::new(&stack, &simulation.connection()).unwrap());
    let outcome = simulation.run();
    complaint(&outcome).inspect(|complaint| panic!("{complaint}"));
    // The job on the other group's terminating instance ran to its end, and then the hook was completed.
    let result = &outcome.result;
    assert_eq!(
        [&result["tasks"]["finished"], &result["drains"]["released"], &result["drains"]["timed_out"]],
        [1, 4, 0]
    );
}

#[test]
fn a_surge_that_the_released_code_planned_is_carried_out() {
    finish(include_str!("released/at-surge.json"));
}

#[test]
fn a_rollout_and_a_drain_that_the_released_code_began_are_finished() {
    finish(include_str!("released/at-terminate.json"));
}

#[test]
fn an_execution_that_the_released_code_sent_to_wait_is_woken() {
    finish(include_str!("released/at-wait.json"));
}
