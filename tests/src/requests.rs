//! What CloudFormation sends to the custom resources.

use changeover_sim::time::{Moment, SECOND};
use serde_json::{Value, json};

use crate::Injection;

pub const STACK_ID: &str = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1";

pub fn request(function: &str, second: u64, kind: &str, properties: Value) -> Injection {
    let mut event = json!({
        "RequestType": kind,
        "RequestId": format!("request-{second}"),
        "ResponseURL": "http://127.0.0.1:9/answer",
        "StackId": STACK_ID,
        "LogicalResourceId": "Rollout",
        "ResourceProperties": properties,
    });
    if kind != "Create" {
        event["PhysicalResourceId"] = "given-earlier".into();
    }
    Injection { at: Moment(second * SECOND), function: function.to_owned(), event }
}

pub fn update(second: u64) -> Injection {
    request("custom-resource", second, "Update", json!({ "Group": " web ", "Version": "2" }))
}

pub fn delete_stack(second: u64) -> Injection {
    request("removal", second, "Delete", json!({}))
}
