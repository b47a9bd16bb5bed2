use super::*;

#[test]
fn a_template_gives_its_functions_their_environment() {
    let stack = stack();
    let environment =
        json!({ "TABLE": "changeover-Table", "MACHINE": "changeover-RolloutMachine in us-east-1" });
    assert_eq!(json!(stack.functions[0].environment), environment);
    assert_eq!(stack.outputs["Table"], "changeover-Table");
    assert!(stack.roles["WorkerRole"].granted().any(|(_, action)| action == "sns:Publish"));
}

#[test]
fn a_template_with_a_dangling_reference_or_state_is_refused() {
    let (template, machine) = (include_str!("template.yaml"), include_str!("machine.asl.json"));
    let error = |template: &str, machine: &str| {
        Stack::load(template, &[("machine.asl.json", machine)], &Default::default()).unwrap_err()
    };
    assert!(error(&template.replace("Table.Arn", "Tabel.Arn"), machine).to_string().contains("Tabel"));
    assert!(error(template, &machine.replace(r#": "Which""#, r#": "What""#)).to_string().contains("What"));
}

#[test]
fn the_schedule_fires_once_before_the_run_and_then_each_minute_until_all_is_quiet() {
    let (outcome, times) = run_with("", Options::default(), async |aws, _| {
        aws.note_time();
        Ok(Value::Null)
    });
    assert_eq!(times[0], 0);
    assert_eq!(times[2].as_u64().unwrap() - times[1].as_u64().unwrap(), 60_000);
    assert_eq!(outcome.result["usage"]["invocations"], times.len() - 1);
    assert!((600.0..=660.0).contains(&outcome.result["seconds"].as_f64().unwrap()));
}

#[test]
fn a_failing_event_is_tried_three_times_and_then_goes_to_the_destination() {
    let (outcome, times) = run("", async |aws, event| {
        if event == "go" {
            return aws.ping().await;
        }
        aws.note_time();
        Err(Failure::new("Broken", "no luck"))
    });
    assert_eq!(times, [2025, 62_025, 182_025]);
    assert!(outcome.result["alerts"][0].as_str().unwrap().contains("no luck"));
    assert_eq!(outcome.result["events"], json!(["Ping"]));
}

#[test]
fn a_function_is_cut_off_at_its_timeout() {
    let (outcome, _) = run("", async |_, _| std::future::pending().await);
    assert_eq!(code(reply(&outcome)), "Sandbox.Timedout");
    assert_eq!(outcome.result["usage"]["longest_invocation_seconds"], 30.0);
}

#[test]
fn one_function_can_invoke_another() {
    let (outcome, _) = run("", async |aws, event| match event.as_u64() {
        Some(number) => Ok(json!(number + 1)),
        None => aws.call("lambda:changeover-Worker", json!(1)).await,
    });
    assert_eq!(reply(&outcome), Ok(json!(2)));
}

#[test]
fn a_role_binds_functions_and_not_commands() {
    let scenario = r#"event = [{ at = "1m", do = "run", command = "tidy" }]"#;
    let (outcome, codes) = run(scenario, async |aws, _| {
        let input =
            json!({ "TableName": "changeover-Table", "Key": { "pk": { "S": "a" }, "sk": { "S": "b" } } });
        aws.note(code(aws.call("dynamodb:DeleteItem", input.clone()).await));
        aws.call("dynamodb:GetItem", input).await
    });
    assert_eq!(codes, ["AccessDeniedException", "ok"]);
    assert!(outcome.result["denied"][0].as_str().unwrap().contains("dynamodb:DeleteItem"));
    assert_eq!(outcome.result["outside_writes"], json!(["dynamodb:DeleteItem"]));
    assert_eq!(outcome.rights_used, [("WorkerRole".to_owned(), "dynamodb:GetItem".to_owned())].into());
}
