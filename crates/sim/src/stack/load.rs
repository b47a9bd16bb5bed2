//! Reads a template's resources into a [`Stack`].

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::resolve::{Identity, Resource, Template, substitute};
use super::{Function, Machine, Role, Stack, StackError, Table, items, parameters, text, triggers};
use crate::platform::states::Definition;

impl Stack {
    /// `files` holds the name and text of each state machine that a `DefinitionUri` ends in. `given`
    /// holds the parameters that do not keep their defaults.
    pub fn load(
        template: &str,
        files: &[(&str, &str)],
        given: &BTreeMap<String, Value>,
    ) -> Result<Self, StackError> {
        let at = |place: &str| {
            let place = place.to_owned();
            move |cause| StackError { place, cause }
        };
        let mut template = Template::parse(template).map_err(at("YAML"))?;
        template.parameters =
            parameters::values(&template.body["Parameters"], given).map_err(at("[stack]"))?;
        let mut resources = Vec::new();
        for (id, entry) in template.body["Resources"].as_object().into_iter().flatten() {
            resources.extend(Resource::read(&template, id, entry).map_err(at(id))?);
        }
        let mut stack = Self::default();
        for resource in &resources {
            stack.add(resource, &resources, files).map_err(at(&resource.id))?;
        }
        for rule in &stack.rules {
            if stack.function(&rule.target).is_none() && !stack.topics.values().any(|arn| *arn == rule.target)
            {
                return Err(at(&rule.arn)(format!("the target {} is not modelled", rule.target)));
            }
        }
        for (name, output) in template.body["Outputs"].as_object().into_iter().flatten() {
            if template.includes(output).map_err(at(name))? {
                let value = template.resolve(&output["Value"]).map_err(at(name))?;
                stack.outputs.insert(name.clone(), text(&value));
            }
        }
        Ok(stack)
    }

    fn add(&mut self, resource: &Resource, all: &[Resource], files: &[(&str, &str)]) -> Result<(), String> {
        self.rules.extend(triggers::rules(resource)?);
        let Identity { name, arn, .. } = &resource.identity;
        match resource.kind.as_str() {
            "AWS::Serverless::Function" => {
                let role = self.role_of(resource, all)?;
                self.functions.push(function(resource, role)?);
            }
            "AWS::Serverless::StateMachine" => {
                let role = self.role_of(resource, all)?;
                let definition = definition(&resource.properties, files)?;
                self.machines.push(Machine {
                    id: resource.id.clone(),
                    name: name.clone(),
                    arn: arn.clone(),
                    role,
                    definition,
                });
            }
            "AWS::IAM::Role" => {
                self.roles.insert(resource.id.clone(), role(resource, all)?);
            }
            "AWS::SNS::Topic" => {
                self.topics.insert(resource.id.clone(), arn.clone());
            }
            "AWS::DynamoDB::Table" => {
                let keys = items(&resource.properties["KeySchema"]);
                let key = |kind| {
                    keys.iter().find(|key| key["KeyType"] == kind).map(|key| text(&key["AttributeName"]))
                };
                let partition_key = key("HASH").ok_or("the table has no HASH key")?;
                self.tables.push(Table {
                    name: name.clone(),
                    arn: arn.clone(),
                    partition_key,
                    sort_key: key("RANGE"),
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// The role that a function or state machine names, or else the one that SAM makes of its `Policies`.
    fn role_of(&mut self, resource: &Resource, all: &[Resource]) -> Result<String, String> {
        if let Some(arn) = resource.properties["Role"].as_str() {
            let role = all.iter().find(|other| other.identity.arn == arn);
            return role.map(|role| role.id.clone()).ok_or_else(|| format!("{arn} is not in the template"));
        }
        let id = format!("{}Role", resource.id);
        self.roles.insert(id.clone(), role(resource, all)?);
        Ok(id)
    }
}

impl Resource {
    fn read(template: &Template, id: &str, entry: &Value) -> Result<Option<Self>, String> {
        if !template.includes(entry)? {
            return Ok(None);
        }
        let kind = text(&entry["Type"]);
        let globals = &template.body["Globals"][kind.trim_start_matches("AWS::Serverless::")];
        let mut properties = template.resolve(globals)?;
        merge(&mut properties, template.resolve(&entry["Properties"])?);
        Ok(Some(Self { id: id.to_owned(), kind, identity: template.identity(id, 0)?, properties }))
    }
}

/// SAM's rule for `Globals`: mappings merge, lists add up, and other values replace.
fn merge(global: &mut Value, own: Value) {
    match (global, own) {
        (Value::Object(global), Value::Object(own)) => {
            own.into_iter().for_each(|(key, value)| merge(global.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(global), Value::Array(own)) => global.extend(own),
        (global, own) => *global = own,
    }
}

fn function(resource: &Resource, role: String) -> Result<Function, String> {
    let properties = &resource.properties;
    if properties.get("ReservedConcurrentExecutions").is_some() {
        return Err("ReservedConcurrentExecutions is not modelled".to_owned());
    }
    let number = |value: &Value, default: u64| match value {
        Value::Null => Ok(default),
        value => text(value).parse().map_err(|_| format!("{value} is not a whole number")),
    };
    let queueing = &properties["EventInvokeConfig"];
    let variables = properties["Environment"]["Variables"].as_object().into_iter().flatten();
    let tags = properties["Tags"].as_object().into_iter().flatten();
    Ok(Function {
        handler: properties["Handler"].as_str().unwrap_or(&resource.id).to_owned(),
        environment: variables.map(|(name, value)| (name.clone(), text(value))).collect(),
        name: resource.identity.name.clone(),
        arn: resource.identity.arn.clone(),
        tags: tags.map(|(key, value)| (key.clone(), text(value))).collect(),
        role,
        timeout: Duration::from_secs(number(&properties["Timeout"], 3)?),
        memory_mb: number(&properties["MemorySize"], 128)?,
        retries: number(&queueing["MaximumRetryAttempts"], 2)?,
        most_event_age: Duration::from_secs(number(&queueing["MaximumEventAgeInSeconds"], 6 * 3600)?),
        on_failure: queueing["DestinationConfig"]["OnFailure"]["Destination"].as_str().map(str::to_owned),
    })
}

fn definition(properties: &Value, files: &[(&str, &str)]) -> Result<Definition, String> {
    let source = match properties["DefinitionUri"].as_str() {
        Some(uri) => {
            let file = files.iter().find(|(name, _)| uri.ends_with(name));
            file.ok_or_else(|| format!("{uri} was not supplied"))?.1.to_owned()
        }
        None => properties["Definition"].to_string(),
    };
    let values = &properties["DefinitionSubstitutions"];
    let lookup =
        |name: &str| values.get(name).map(text).ok_or_else(|| format!("${{{name}}} has no substitution"));
    Definition::parse(&substitute(&source, lookup)?)
}

/// AWS's own managed policies are skipped: those for logs and networking cover no modelled call.
fn role(resource: &Resource, all: &[Resource]) -> Result<Role, String> {
    let mut role = Role::default();
    let listed = [&resource.properties["Policies"], &resource.properties["ManagedPolicyArns"]];
    let listed: Vec<_> = listed.into_iter().flat_map(items).collect();
    for policy in listed.iter().filter(|policy| policy.is_object()) {
        role.attach(&resource.id, policy.get("PolicyDocument").unwrap_or(policy))?;
    }
    // SAM adds the right to reach a failure destination.
    let on_failure = &resource.properties["EventInvokeConfig"]["DestinationConfig"]["OnFailure"];
    if on_failure["Type"] == "SQS" {
        let statement =
            json!({ "Effect": "Allow", "Action": "sqs:SendMessage", "Resource": on_failure["Destination"] });
        role.attach(&resource.id, &json!({ "Statement": statement }))?;
    }
    for policy in
        all.iter().filter(|other| other.kind.starts_with("AWS::IAM::") && other.kind.ends_with("Policy"))
    {
        let mut holders =
            items(&policy.properties["Roles"]).iter().chain(items(&policy.properties["RoleName"]));
        if holders.any(|name| *name == resource.identity.name)
            || listed.iter().any(|arn| **arn == policy.identity.arn)
        {
            role.attach(&policy.id, &policy.properties["PolicyDocument"])?;
        }
    }
    Ok(role)
}
