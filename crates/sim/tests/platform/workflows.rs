use super::*;

const MACHINE: &str = "arn:aws:states:us-east-1:123456789012:stateMachine:changeover-RolloutMachine";

async fn start(aws: &Aws, name: &str, input: Value) -> Reply {
    let input = json!({ "stateMachineArn": MACHINE, "name": name, "input": input.to_string() });
    aws.call("states:StartExecution", input).await
}

fn step(step: &str, seconds: u64) -> Reply {
    Ok(
        json!({ "group": "web", "rollout": "r1", "step": step, "seconds": seconds, "status": format!("at {step}") }),
    )
}

/// Starts an execution that takes one step and then succeeds.
async fn one_step(aws: &Aws, event: &Value, name: &str, seconds: u64) -> Reply {
    match event["plan"].get("step") {
        _ if event == "go" => start(aws, "first", json!({ "group": "web" })).await,
        None => step(name, seconds),
        Some(_) => step("Succeeded", 0),
    }
}

fn rollout(outcome: &Outcome) -> (&str, u64) {
    let [rollout] = &outcome.result["rollouts"].as_array().unwrap()[..] else { panic!("{}", outcome.result) };
    (rollout["outcome"].as_str().unwrap(), rollout["seconds"].as_u64().unwrap())
}

#[test]
fn an_execution_waits_succeeds_and_is_charged_by_the_transition() {
    let (outcome, _) = run("", async |aws, event| one_step(&aws, &event, "Wait", 3600).await);
    assert_eq!(rollout(&outcome), ("succeeded", 3601));
    // Start, Plan, Which, Wait, Plan, Which, Done, End.
    assert_eq!(outcome.result["usage"]["transitions"], 8);
    assert_eq!(outcome.result["usage"]["most_history_events"], 20);
    assert!(outcome.timeline.iter().any(|entry| entry.to_string() == "00:00:01  web [Wait] at Wait"));
}

#[test]
fn a_task_token_works_once() {
    let (outcome, codes) = run("", async |aws, event| {
        let Some(token) = event.get("token") else { return one_step(&aws, &event, "Drain", 100).await };
        for token in [token, token, &json!("made up")] {
            aws.note(code(
                aws.call("states:SendTaskSuccess", json!({ "taskToken": token, "output": "{}" })).await,
            ));
        }
        Ok(Value::Null)
    });
    assert_eq!(codes, ["ok", "TaskTimedOut", "InvalidToken"]);
    assert_eq!(rollout(&outcome), ("succeeded", 1));
}

#[test]
fn an_unanswered_token_times_out_into_its_catcher() {
    let (outcome, _) = run("", async |aws, event| one_step(&aws, &event, "Drain", 100).await);
    assert_eq!(rollout(&outcome), ("succeeded", 101));
}

#[test]
fn retries_back_off_and_then_the_execution_fails_with_the_cause() {
    let (outcome, _) = run("", async |aws, event| match event == "go" {
        true => start(&aws, "first", json!({ "group": "web" })).await,
        false => Err(Failure::new("Busy", "try later")),
    });
    assert_eq!(rollout(&outcome), ("failed", 31));
    assert!(outcome.result["rollouts"][0]["reason"].as_str().unwrap().contains("try later"));
}

#[test]
fn an_endless_loop_meets_the_history_limit() {
    let (outcome, _) = run("", async |aws, event| match event == "go" {
        true => start(&aws, "first", json!({})).await,
        false => step("Wait", 1),
    });
    assert!(outcome.result["rollouts"][0]["reason"].as_str().unwrap().contains("history events"));
}

#[test]
fn a_name_is_reusable_only_by_the_same_running_request() {
    let (_, codes) = run("", async |aws, event| {
        if event != "go" {
            return one_step(&aws, &event, "Wait", 60).await;
        }
        for (name, input) in [("a", 1), ("a", 1), ("a", 2), ("a/b", 1)] {
            aws.note(code(start(&aws, name, json!(input)).await));
        }
        Ok(Value::Null)
    });
    assert_eq!(codes, ["ok", "ok", "ExecutionAlreadyExists", "InvalidName"]);
}

#[test]
fn a_stopped_execution_is_aborted_until_it_is_redriven() {
    let script = |events: &str| {
        let scenario = format!("group = [{{ name = 'web', desired = 1 }}]\nevent = [{events}]");
        run(&scenario, async |aws, event| one_step(&aws, &event, "Wait", 100).await).0
    };
    let stop = "{ at = '31s', do = 'stop-execution', group = 'web' }";
    assert_eq!(rollout(&script(stop)), ("aborted", 30));
    let redrive = "{ at = '201s', do = 'redrive-execution', group = 'web' }";
    assert_eq!(rollout(&script(&format!("{stop}, {redrive}"))), ("succeeded", 301));
}

#[test]
fn a_hand_over_makes_one_rollout_of_two_executions() {
    let (outcome, _) = run("", async |aws, event| match event["plan"]["n"].as_u64() {
        None => start(&aws, "first", json!({ "n": 1 })).await,
        Some(1) => start(&aws, "second", json!({ "n": 2 })).await.and(step("HandedOver", 0)),
        Some(_) => step("Succeeded", 0),
    });
    assert_eq!(rollout(&outcome), ("succeeded", 1));
    assert_eq!(outcome.result["usage"]["executions"], 2);
}
