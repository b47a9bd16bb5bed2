//! Holds each function and state machine to its role.

use serde_json::Value;

use super::Cloud;
use crate::api::{ACCOUNT, ApiError, REGION, Service};
use crate::fleet::Resource;
use crate::scenario::Tags;
use crate::stack::{Context, stack_id};
use crate::timeline::Event;
use crate::wire::Call;

impl Cloud {
    pub(super) fn authorize(&mut self, role: &str, call: &Call, action: &str) -> Result<(), ApiError> {
        if call.service == Service::Sts {
            return Ok(());
        }
        self.check_call(role, call, action).map_err(|message| {
            let (status, code) = match call.service {
                Service::Ec2 => (403, "UnauthorizedOperation"),
                Service::Sns => (403, "AuthorizationError"),
                Service::Lambda => (403, "AccessDeniedException"),
                Service::Ecs
                | Service::Ssm
                | Service::CloudTrail
                | Service::DynamoDb
                | Service::StepFunctions
                | Service::EventBridge => (400, "AccessDeniedException"),
                _ => (403, "AccessDenied"),
            };
            ApiError { status, ..ApiError::new(code, message) }
        })
    }

    pub(super) fn authorize_plain(&mut self, role: &str, action: &str, arn: &str) -> Result<(), String> {
        self.check(role, action, arn, &account_context())
    }

    fn check_call(&mut self, role: &str, call: &Call, action: &str) -> Result<(), String> {
        let request = request_context(call);
        let prefix = action.split(':').next().unwrap_or_default();
        let mut resources = self.resources(call);
        if resources.is_empty() {
            resources.push(untagged("*".to_owned()));
        }
        for Resource { arn, tags } in resources {
            let mut context = request.clone();
            for (key, value) in tags {
                for owner in ["aws", prefix] {
                    context
                        .insert(format!("{owner}:resourcetag/{}", key.to_lowercase()), vec![value.clone()]);
                }
            }
            self.check(role, action, &arn, &context)?;
        }
        if call.service == Service::AutoScaling {
            self.check_delegation(role, &call.input)?;
        }
        Ok(())
    }

    /// Auto Scaling acts later on the caller's word, so it first checks that the caller could.
    fn check_delegation(&mut self, role: &str, input: &Value) -> Result<(), String> {
        if let Some(passed) = input["RoleARN"].as_str() {
            self.check_passing(role, passed, "autoscaling.amazonaws.com")?;
        }
        let mixed = &input["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"];
        for template in [&input["LaunchTemplate"], mixed].into_iter().filter(|template| template.is_object())
        {
            let id = template["LaunchTemplateId"].as_str().unwrap_or("*");
            let arn = format!("arn:aws:ec2:{REGION}:{ACCOUNT}:launch-template/{id}");
            let mut context = account_context();
            context.insert("ec2:launchtemplate".to_owned(), vec![arn.clone()]);
            for resource in [&arn, &format!("arn:aws:ec2:{REGION}:{ACCOUNT}:instance/*")] {
                self.check(role, "ec2:RunInstances", resource, &context)?;
            }
            // A group's instances have a role of the group's name.
            let group = input["AutoScalingGroupName"].as_str().unwrap_or_default();
            self.check_passing(role, &format!("arn:aws:iam::{ACCOUNT}:role/{group}"), "ec2.amazonaws.com")?;
        }
        Ok(())
    }

    fn check_passing(&mut self, role: &str, passed: &str, to: &str) -> Result<(), String> {
        let mut context = account_context();
        context.insert("iam:passedtoservice".to_owned(), vec![to.to_owned()]);
        self.check(role, "iam:PassRole", passed, &context)
    }

    fn check(&mut self, role: &str, action: &str, arn: &str, context: &Context) -> Result<(), String> {
        if self.stack.roles[role].allows(action, arn, context) {
            self.recorded.rights_used.insert((role.to_owned(), action.to_owned()));
            return Ok(());
        }
        let denial = format!("{role} is not authorized to perform: {action} on resource: {arn}");
        if self.recorded.denied.insert(denial.clone()) {
            self.note(Event::Denied(denial.clone()));
        }
        Err(format!("User: {denial}"))
    }

    fn resources(&self, call: &Call) -> Vec<Resource> {
        let text = |key: &str| call.input[key].as_str();
        let named = |service: &str, prefix: &str, name: &str| match name.starts_with("arn:") {
            true => name.to_owned(),
            false => format!("arn:aws:{service}:{REGION}:{ACCOUNT}:{prefix}{name}"),
        };
        let arn = match call.service {
            Service::DynamoDb => text("TableName").map(|name| named("dynamodb", "table/", name)),
            Service::Lambda => {
                let name = text("FunctionName").unwrap_or_default();
                let tags = self.stack.function(name).map(|index| self.stack.functions[index].tags.clone());
                return vec![Resource {
                    arn: named("lambda", "function:", name),
                    tags: tags.unwrap_or_default(),
                }];
            }
            Service::Sns => text("TopicArn").map(str::to_owned),
            Service::EventBridge => Some(text("Name").map_or_else(
                || named("events", "event-bus/", "default"),
                |name| named("events", "rule/", name),
            )),
            Service::StepFunctions => text("stateMachineArn")
                .or(text("executionArn"))
                .or_else(|| self.machine_of_token(text("taskToken")?))
                .map(str::to_owned),
            Service::CloudFormation if call.operation == "DescribeStacks" => Some(
                text("StackName")
                    .filter(|name| name.starts_with("arn:"))
                    .map_or_else(stack_id, str::to_owned),
            ),
            service => return self.fleet.resources(service, &call.operation, &call.input),
        };
        arn.map(untagged).into_iter().collect()
    }
}

fn untagged(arn: String) -> Resource {
    Resource { arn, tags: Tags::new() }
}

fn account_context() -> Context {
    let keys = [("aws:resourceaccount", ACCOUNT), ("aws:requestedregion", REGION)];
    keys.into_iter().map(|(key, value)| (key.to_owned(), vec![value.to_owned()])).collect()
}

fn request_context(call: &Call) -> Context {
    let mut context = account_context();
    let mut add = |key: String, value: &Value| {
        context.entry(key).or_default().extend(value.as_str().map(str::to_owned));
    };
    let list = |key: &str| call.input[key].as_array().into_iter().flatten();
    for tag in list("Tags").chain(list("Tag")) {
        add("aws:tagkeys".to_owned(), &tag["Key"]);
        add(
            format!("aws:requesttag/{}", tag["Key"].as_str().unwrap_or_default().to_lowercase()),
            &tag["Value"],
        );
    }
    if call.service == Service::Ecs {
        let cluster =
            call.input["cluster"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or("default");
        add("ecs:cluster".to_owned(), &format!("arn:aws:ecs:{REGION}:{ACCOUNT}:cluster/{cluster}").into());
    }
    if call.operation == "ModifyInstanceAttribute" {
        add("ec2:attribute/instancetype".to_owned(), &call.input["InstanceType"]["Value"]);
    }
    for entry in list("Entries") {
        add("events:source".to_owned(), &entry["Source"]);
    }
    context
}
