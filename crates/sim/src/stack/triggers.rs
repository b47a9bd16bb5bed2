//! The rules, schedules and subscriptions that a resource declares.

use std::time::Duration;

use serde_json::Value;

use super::resolve::Resource;
use super::{Pattern, Rule, STACK_NAME, Source, items, text};
use crate::api::{ACCOUNT, REGION};

pub(super) fn rules(resource: &Resource) -> Result<Vec<Rule>, String> {
    let properties = &resource.properties;
    let own_arn = &resource.identity.arn;
    let mut rules = Vec::new();
    match resource.kind.as_str() {
        "AWS::Serverless::Function" | "AWS::Serverless::StateMachine" => {
            for (name, event) in properties["Events"].as_object().into_iter().flatten() {
                let properties = &event["Properties"];
                let generated = format!("{STACK_NAME}-{}{name}", resource.id);
                let arn = format!(
                    "arn:aws:events:{REGION}:{ACCOUNT}:rule/{}",
                    properties["RuleName"].as_str().unwrap_or(&generated)
                );
                let source = match event["Type"].as_str().unwrap_or_default() {
                    "EventBridgeRule" | "CloudWatchEvent" => {
                        Source::Bus(Pattern::parse(&properties["Pattern"])?)
                    }
                    "Schedule" => schedule(&properties["Schedule"])?,
                    "SNS" => Source::Topic(text(&properties["Topic"])),
                    other => return Err(format!("an event of type {other} is not modelled")),
                };
                rules.push(rule(&arn, source, own_arn.clone(), properties)?);
            }
        }
        "AWS::Events::Rule" => {
            let source = match properties.get("EventPattern") {
                Some(pattern) => Source::Bus(Pattern::parse(pattern)?),
                None => schedule(&properties["ScheduleExpression"])?,
            };
            for target in items(&properties["Targets"]) {
                let rule = rule(own_arn, source.clone(), text(&target["Arn"]), target)?;
                rules.push(Rule { is_enabled: is_enabled(properties), ..rule });
            }
        }
        "AWS::SNS::Subscription" if properties["Protocol"] == "lambda" => {
            let source = Source::Topic(text(&properties["TopicArn"]));
            rules.push(rule(own_arn, source, text(&properties["Endpoint"]), properties)?);
        }
        _ => {}
    }
    Ok(rules)
}

fn is_enabled(properties: &Value) -> bool {
    properties["State"] != "DISABLED" && properties["Enabled"] != false
}

fn rule(arn: &str, source: Source, target: String, properties: &Value) -> Result<Rule, String> {
    let reshaping = ["InputPath", "InputTransformer", "FilterPolicy"];
    if let Some(key) = reshaping.iter().find(|key| properties.get(key).is_some()) {
        return Err(format!("{key} is not modelled"));
    }
    let input = properties["Input"].as_str().map(serde_json::from_str).transpose();
    let input = input.map_err(|error| format!("Input is not JSON: {error}"))?;
    Ok(Rule { arn: arn.to_owned(), source, is_enabled: is_enabled(properties), target, input })
}

fn schedule(expression: &Value) -> Result<Source, String> {
    let expression = text(expression);
    let period = || {
        let (count, unit) = expression.strip_prefix("rate(")?.strip_suffix(')')?.split_once(' ')?;
        let seconds = match unit.trim_end_matches('s') {
            "minute" => 60,
            "hour" => 3600,
            "day" => 86_400,
            _ => return None,
        };
        Some(Duration::from_secs(seconds) * count.parse().ok().filter(|count: &u32| *count > 0)?)
    };
    period().map(Source::Schedule).ok_or_else(|| format!("the schedule {expression} is not modelled"))
}
