//! What people expect of any AWS tool.

use std::fs;

use crate::cloud::{Cloud, Ran};

const WEB: &str = "group = [{ name = 'web', desired = 1, tags = { 'changeover:mode' = 'drain' } }]\n";

#[test]
fn a_mistyped_name_gets_a_suggestion_from_every_command() {
    let cloud = Cloud::serve(WEB, 20);
    for command in ["plan", "doctor", "status", "why", "history", "roll", "pause", "retry", "rollback"] {
        cloud.run(&format!("{command} wbe")).gives(1, &["named wbe in us-east-1", "Did you mean web?"]);
    }
    cloud.run("status database").gives(1, &["To list the groups"]);
    cloud.run("status --stack other").gives(1, &["no stack named other in us-east-1"]);
    let arn = "arn:aws:autoscaling:us-east-1:123456789012:autoScalingGroup:1:autoScalingGroupName/web";
    assert_eq!(cloud.json(&format!("status {arn}"))["group"], "web");
}

#[test]
fn missing_credentials_and_regions_are_said_plainly() {
    let cloud = Cloud::serve(WEB, 20);
    let without = |variables: &[&str], line: &str| {
        let mut command = cloud.command(line);
        variables.iter().for_each(|name| _ = command.env_remove(name));
        Ran::of(&mut command)
    };
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    let ran = without(&keys, "status");
    assert_eq!(ran.gives(1, &["no AWS credentials were found", "aws sso login"]).err.lines().count(), 1);
    without(&["AWS_REGION"], "status").gives(1, &["no AWS region is set"]);
    without(&["AWS_REGION"], "status --region US-East-1").gives(0, &["web"]);

    let folder = cloud.home.path().join(".aws");
    fs::create_dir(&folder).unwrap();
    let profile =
        "[profile work]\nregion = us-east-1\naws_access_key_id = test\naws_secret_access_key = test\n";
    fs::write(folder.join("config"), profile).unwrap();
    without(&[keys[0], keys[1], "AWS_REGION"], "status --profile work").gives(0, &["web"]);
    // The keys in the environment must not stand in for a profile that was asked for.
    cloud.run("status --profile wrok").gives(1, &["credentials", "wrok"]);
}

#[test]
fn a_missing_permission_and_an_expired_session_are_said_plainly() {
    let failing = |operation: &str, code: &str| {
        format!(
            "[[event]]\nat = '0s'\ndo = 'fail-calls'\noperation = '{operation}'\ncode = '{code}'\nfor = '9h'\n"
        )
    };
    let scenario = [
        WEB.to_owned(),
        failing("DescribeLaunchTemplateVersions", "UnauthorizedOperation"),
        failing("DescribeAutoScalingInstances", "ExpiredToken"),
    ];
    let cloud = Cloud::serve(&scenario.concat(), 20);
    cloud.run("plan web").gives(1, &["you lack a permission", "DescribeLaunchTemplateVersions"]);
    cloud.run("why i-0abc").gives(1, &["may have expired", "aws sso login"]);
    cloud.run("doctor web").gives(1, &["Could not check the instances", "changeover-drain holds"]);
}

#[test]
fn completions_know_the_commands_and_their_settings() {
    let cloud = Cloud::serve(WEB, 1);
    for shell in ["bash", "zsh", "fish", "powershell"] {
        cloud.run(&format!("completions {shell}")).gives(0, &["doctor", "max-surge"]);
    }
}
