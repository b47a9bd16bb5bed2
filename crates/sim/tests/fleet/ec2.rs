use serde_json::json;

use super::*;

fn node(rest: &str) -> Run {
    Run::new(&format!("[[node]]\nname = 'db'\ntype = 't2.micro'\nport = 22\nboot = '30s'\n{rest}"))
}

fn describe(run: &mut Run, name: &str) -> Value {
    let reply = run.call(Service::Ec2, "DescribeInstances", json!({ "InstanceId": [run.id(name)] }));
    reply.unwrap()["reservationSet"][0]["instancesSet"][0].take()
}

fn retype(run: &mut Run, to: &str) -> Result<(), ApiError> {
    let id = run.id("db");
    run.call(Service::Ec2, "StopInstances", json!({ "InstanceId": [id] }))?;
    run.wait(30);
    run.call(
        Service::Ec2,
        "ModifyInstanceAttribute",
        json!({ "InstanceId": id, "InstanceType": { "Value": to } }),
    )?;
    run.call(Service::Ec2, "StartInstances", json!({ "InstanceId": [id] }))?;
    run.wait(30);
    Ok(())
}

#[test]
fn a_retyped_node_keeps_its_private_address_and_loses_its_public_one() {
    let mut run = node("reply = 'SSH-2.0'\ntraits = ['public-address']");
    let before = describe(&mut run, "db");
    retype(&mut run, "t3.micro").unwrap();
    assert_ne!(describe(&mut run, "db")["ipAddress"], before["ipAddress"]);
    let address = text(&before["privateIpAddress"]).parse().unwrap();
    assert_eq!(run.fleet.dial(address, 22).unwrap().greeting, "SSH-2.0");
    assert_eq!(run.fleet.dial(address, 23), None);
    run.expect("'nodes.most_down' = 1; 'nodes.db.type' = 't3.micro'; 'nodes.db.serving' = true");
}

#[test]
fn each_obstacle_to_a_retype_has_its_error() {
    let cases = [
        ("traits = ['spot']", "t3.micro", "UnsupportedOperation"),
        ("traits = ['hibernation']", "t3.micro", "UnsupportedOperation"),
        ("traits = ['stop-protection']", "t3.micro", "OperationNotPermitted"),
        ("traits = ['no-ena']", "t3.micro", "InvalidParameterCombination"),
        ("", "t4g.micro", "InvalidInstanceAttributeValue"),
        ("", "t3.tiny", "InvalidInstanceAttributeValue"),
        ("not-offered = ['t3.micro']", "t3.micro", "Unsupported"),
        ("cannot-start = ['t3.micro']", "t3.micro", "InsufficientInstanceCapacity"),
    ];
    for (setting, to, code) in cases {
        assert_eq!(retype(&mut node(setting), to).unwrap_err().code, code, "{setting} {to}");
    }
}

#[test]
fn a_type_that_never_serves_can_be_changed_back() {
    let mut run = node("never-serves = ['t3.micro']");
    retype(&mut run, "t3.micro").unwrap();
    run.expect("'nodes.db.serving' = false");
    retype(&mut run, "t2.micro").unwrap();
    run.expect("'nodes.db.serving' = true");
}

#[test]
fn an_unknown_id_fails_a_describe_but_not_a_filter() {
    let mut run = node("");
    let ids = json!([run.id("db"), "i-00000000000000000"]);
    let by_id = run.call(Service::Ec2, "DescribeInstances", json!({ "InstanceId": ids }));
    assert_eq!(by_id.unwrap_err().code, "InvalidInstanceID.NotFound");
    let filtered = run.call(
        Service::Ec2,
        "DescribeInstances",
        json!({ "Filter": [{ "Name": "instance-id", "Value": ids }] }),
    );
    assert_eq!(items(&filtered.unwrap()["reservationSet"]).len(), 1);
}

#[test]
fn an_instance_signals_by_tagging_itself() {
    let mut run = web(0, "max = 1\nsignals = true");
    run.act("update-launch", json!({ "group": "web", "flaw": "unhealthy" }));
    run.act("resize", json!({ "group": "web", "desired": 1 }));
    run.wait(100);
    assert_eq!(run.events("Tag Change on Resource")[0]["tags"]["changeover:signal"], "failed");
}

#[test]
fn a_target_that_is_taken_out_does_not_serve_until_it_is_back() {
    let mut run = web(1, "balancer = 'target-group'");
    let input = json!({ "TargetGroupArn": run.group()["TargetGroupARNs"][0], "Targets": [{ "Id": run.id("web/1") }] });
    let mut states = Vec::new();
    for operation in ["DeregisterTargets", "RegisterTargets"] {
        run.call(Service::ElbV2, operation, input.clone()).unwrap();
        for _ in 0..2 {
            let mut health = run.call(Service::ElbV2, "DescribeTargetHealth", input.clone()).unwrap();
            states.push(health["TargetHealthDescriptions"][0]["TargetHealth"]["State"].take());
            run.wait(30);
        }
    }
    assert_eq!(states, ["draining", "unused", "initial", "healthy"]);
    run.expect("'groups.web.lowest_serving' = 0; 'groups.web.serving' = 1");
}

#[test]
fn documents_and_functions_pass_fail_or_ask_to_go_last() {
    let script = "name = 'check'\nruns = '10s'\nfails-on = ['web/2']\nlast-on = ['web/3']";
    let mut run = web(3, &format!("[[document]]\n{script}\n[[function]]\n{script}"));
    let ids = ["web/1", "web/2", "web/3"].map(|name| run.id(name));
    let sent = run
        .call(Service::Ssm, "SendCommand", json!({ "DocumentName": "check", "InstanceIds": ids }))
        .unwrap();
    let get = |run: &mut Run, id: &String| {
        let input = json!({ "CommandId": sent["Command"]["CommandId"], "InstanceId": id });
        let reply = run.call(Service::Ssm, "GetCommandInvocation", input).unwrap();
        format!("{} {}", text(&reply["Status"]), text(&reply["StandardOutputContent"]))
    };
    assert_eq!(get(&mut run, &ids[0]), "InProgress ");
    run.wait(10);
    assert_eq!(
        ids.each_ref().map(|id| get(&mut run, id)),
        ["Success ", "Failed ", "Success changeover:last\n"]
    );
    run.expect("'documents.check.runs' = 3; 'documents.check.failed' = 1");

    let answer =
        |id: &String| run.fleet.check_function("check", &json!({ "instance": id })).unwrap().unwrap();
    assert_eq!(answer(&ids[1])["ready"], false);
    assert_eq!(answer(&ids[2]), json!({ "ready": true, "last": true }));
}
