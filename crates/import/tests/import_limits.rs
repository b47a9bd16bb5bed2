//! Small files that stand for a great deal, and large ones that do not.

mod imported;

use changeover_import::import;
use imported::{check, groups, summary};
use serde_json::json;

fn nested(open: &str, close: &str, levels: usize) -> String {
    format!("{}1{}", open.repeat(levels), close.repeat(levels))
}

/// A group whose warmup is the last of some locals, each made from the one before.
fn chain(length: usize, link: &str) -> String {
    let locals: String = (1..=length)
        .map(|n| format!("a{n} = {}\n", link.replace('@', &format!("local.a{}", n - 1))))
        .collect();
    format!(
        "locals {{\na0 = 1\n{locals}}}\ninstance_refresh {{\npreferences {{ instance_warmup = local.a{length} }}\n}}"
    )
}

#[test]
fn a_file_beyond_a_limit_is_refused_with_that_limit() {
    let long = "x".repeat(500_000);
    let doubling: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let processes = |list: String| {
        format!(
            "Parameters: {{A: {{Default: {long}}}}}\nAutoScalingRollingUpdate: {{SuspendProcesses: [{list}]}}"
        )
    };
    for (file, limit) in [
        (format!("a: &a [{}]\nb: [{}]", "x,".repeat(2000), "*a,".repeat(2000)), "300000 keys and values"),
        (format!("a0: &a0 x\n{doubling}"), "300000 keys and values"),
        (format!("[{}1]", "1,".repeat(400_000)), "300000 keys and values"),
        (format!("a: &a {long}\nb: [{}]", "*a,".repeat(2000)), "16 MiB of text"),
        (format!("a: &a !{long} x\nb: [{}]", "*a,".repeat(2000)), "longer than 100 bytes"),
        (format!("a: {}", nested("[", "]", 90_000)), "127 levels"),
        (format!("a: {}", nested("!Not [", "]", 200)), "127 levels"),
        (nested("- ", "", 90_000), "127 levels"),
        (format!("a: {}", nested("{", "}", 100)), "not valid YAML"),
        (nested("{\"a\":", "}", 90_000), "127 levels"),
        (json!({"TemplateBody": format!("a: {}", nested("[", "]", 90_000))}).to_string(), "127 levels"),
        (processes("!Sub '${A}${A}',".repeat(2000)), "64 MiB"),
        (processes("x,".repeat(90_000)), "64 MiB"),
        ("- ec2_asg:\n".repeat(2000), "1000 groups"),
        (chain(1, &nested("[", "]", 5000)), "64 nested levels"),
        (chain(1, &nested("1 + ", "", 5000)), "128 chained"),
        (chain(1, &format!("[{}]", "1,".repeat(90_000))), "25000 operators"),
        (json!({"resource": format!("${{[{}]}}", "1,".repeat(90_000))}).to_string(), "25000 operators"),
        (chain(50, "[@, @]"), "64 MiB"),
        (chain(50, "\"${@}${@}\""), "64 MiB"),
        (chain(1, &nested("[for n in [1, 2, 3, 4] : ", "]", 20)), "64 MiB"),
    ] {
        let message = import(file.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(limit), "{file:.80}: {message}");
    }
}

#[test]
fn a_long_chain_of_locals_is_named() {
    assert!(groups(chain(5000, "@"))[0].unread[0].reason.contains("127 levels"));
}

#[test]
fn a_long_chain_of_types_is_named() {
    let (default, open, close) =
        (nested("[", "]", 50).replace('1', "null"), "list(".repeat(50), ")".repeat(50));
    let variables: String = (0..150)
        .map(|n| {
            format!(
                "variable \"v{n}\" {{\ndefault = {default}\ntype = {open}optional(any, var.v{}){close}\n}}\n",
                n + 1
            )
        })
        .collect();
    assert!(groups(variables + &chain(1, "var.v0"))[0].unread[0].reason.contains("127 levels"));
}

#[test]
fn a_local_is_worked_out_once() {
    assert!(summary(&groups(chain(40, "max(@, @)"))[0]).contains("warmup=1s"));
}

#[test]
fn nesting_up_to_the_limit_is_read() {
    let deep = nested("[", "]", 126);
    for file in [format!("BakeTime: 60\nOther: {deep}"), format!("{{\"BakeTime\": 60, \"Other\": {deep}}}")] {
        assert!(summary(&groups(file)[0]).contains("bake=1m"));
    }
    assert_eq!(groups(chain(1, &nested("(", ")", 60)))[0].unread, []);
}

#[test]
fn the_largest_stack_is_read_as_json_and_as_yaml() {
    let group = json!({
        "Type": "AWS::AutoScaling::AutoScalingGroup",
        "Properties": {"Tags": vec![json!({"Key": "team", "Value": {"Ref": "Batch"}, "PropagateAtLaunch": true}); 30]},
        "UpdatePolicy": {"AutoScalingRollingUpdate": {"MaxBatchSize": {"Ref": "Batch"}, "SuspendProcesses": ["HealthCheck"]}},
    });
    let resources: serde_json::Map<_, _> = (0..500).map(|n| (format!("Web{n}"), group.clone())).collect();
    let template = json!({"Parameters": {"Batch": {"Default": 2}}, "Resources": resources});
    assert!(template.to_string().len() > 1_000_000);
    for file in [template.to_string(), serde_norway::to_string(&template).unwrap()] {
        check(
            &file,
            &["mode=roll; batch=2; min-in-service=0; suspend=HealthCheck AZRebalance; !Stack rollback"; 500],
        );
    }
}

#[test]
fn an_anchor_may_be_used_often() {
    let tasks: String = (0..500).map(|n| format!("- ec2_asg: {{<<: *all, name: web{n}}}\n")).collect();
    check(
        &format!("- vars: &all {{replace_all_instances: yes, replace_batch_size: 2}}\n{tasks}"),
        &["mode=roll; batch=2; ready-timeout=15m"; 500],
    );
}

#[test]
fn unusual_values_elsewhere_in_a_template_do_no_harm() {
    check(
        "Metadata: [1e999, .inf, 123456789012345678901234567890, !!binary aGk=, !vault x, !GetAZs , 1_0, ~, !!str 1]\n\
         Mappings: {Sizes: {012345678901: {no: 2}, 42: {true: 3}}}\n\
         AutoScalingRollingUpdate:\n  MaxBatchSize: !FindInMap [Sizes, '012345678901', 'no']\n  \
         MinInstancesInService: !FindInMap [Sizes, 42, 'true']",
        &["mode=roll; batch=2; min-in-service=3; ?Metadata; ?Mappings; !Stack rollback"],
    );
}
