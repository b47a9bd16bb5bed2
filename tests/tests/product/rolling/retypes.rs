//! A retype that would lose something is refused before anything is stopped.

use changeover_tests::check;

fn refused(node: &str, to: &str, reason: &str) {
    check(&format!(
        r#"
        until = "5m"
        node = [
            {{ name = "fine", type = "t2.micro", port = 22, tags = {{ "changeover:set" = "ring", "changeover:check-tcp" = "22" }} }},
            {{ name = "odd", port = 22, zone = 2, tags = {{ "changeover:set" = "ring" }}, {node} }},
        ]
        event = [
            {{ at = "1m", do = "tag", node = "fine", tags = {{ "changeover:instance-type" = "t3.micro" }} }},
            {{ at = "1m", do = "tag", node = "odd", tags = {{ "changeover:instance-type" = "{to}" }} }},
        ]
        [expect]
        "rollouts.0.outcome" = "failed"
        "rollouts.0.reason" = "contains {reason}"
        "alerts.count" = 1
        "nodes.most_down" = 0
        "#
    ));
}

#[test]
fn an_instance_that_cannot_be_stopped_safely_refuses_the_whole_set() {
    let traits = [
        ("spot", "Spot"),
        ("instance-store-root", "instance store"),
        ("hibernation", "hibernation"),
        ("stop-protection", "stop protection"),
        ("no-ena", "ENA"),
        ("public-address", "public address"),
    ];
    for (name, reason) in traits {
        refused(&format!(r#"type = "t2.micro", traits = ["{name}"]"#), "t3.micro", reason);
    }
    refused(r#"type = "m5d.large""#, "m5.large", "instance store");
    refused(r#"type = "t2.micro", cluster = "prod""#, "t3.micro", "ECS container instance");
}

#[test]
fn a_type_that_cannot_work_refuses_the_whole_set() {
    refused(r#"type = "t2.micro""#, "t4g.micro", "architecture");
    refused(r#"type = "t2.micro", not-offered = ["t3.micro"]"#, "t3.micro", "not offered");
    refused(r#"type = "t2.micro""#, "t3.mirco", "no instance type");
}

#[test]
fn a_member_of_a_group_is_refused() {
    check(
        r#"
        group = [{ name = "web", desired = 1 }]
        [[event]]
        at = "1m"
        do = "tag"
        instance = "web/1"
        tags = { "changeover:set" = "ring", "changeover:instance-type" = "m5.xlarge", "changeover:warmup" = "1m" }
        [expect]
        "rollouts.0.reason" = "contains Auto Scaling group"
        "groups.web.lowest_serving" = 1
        "#,
    );
}

#[test]
fn an_elastic_address_is_no_obstacle() {
    check(
        r#"
        event = [{ at = "1m", do = "tag", node = "a", tags = { "changeover:instance-type" = " T3.Micro " } }]
        [[node]]
        name = "a"
        type = "t2.micro"
        port = 22
        traits = ["elastic-address"]
        tags = { "Changeover:Set" = "Ring", "changeover:check-tcp" = "22" }
        [expect]
        "rollouts.0.outcome" = "succeeded"
        "nodes.a.type" = "t3.micro"
        "#,
    );
}
