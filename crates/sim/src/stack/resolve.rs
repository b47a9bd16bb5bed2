//! CloudFormation's parameters, conditions and intrinsic functions.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use serde_norway::Value as Yaml;

use super::{STACK_NAME, items, text};
use crate::api::{ACCOUNT, REGION};

pub struct Template {
    pub body: Value,
    pub parameters: BTreeMap<String, Value>,
}

/// Deeper than any honest chain of references; reaching it means that they form a circle.
const MOST_LEVELS: usize = 64;

/// A resource with its properties resolved.
pub(super) struct Resource {
    pub id: String,
    pub kind: String,
    pub identity: Identity,
    pub properties: Value,
}

impl Template {
    pub fn parse(yaml: &str) -> Result<Self, String> {
        let mut yaml: Yaml = serde_norway::from_str(yaml).map_err(|error| error.to_string())?;
        yaml.apply_merge().map_err(|error| error.to_string())?;
        long_form(yaml).map(|body| Self { body, parameters: BTreeMap::new() })
    }

    /// Whether a resource or an output exists under its `Condition`.
    pub fn includes(&self, entry: &Value) -> Result<bool, String> {
        entry["Condition"].as_str().map_or(Ok(true), |name| self.condition(name, 0))
    }

    pub fn resolve(&self, value: &Value) -> Result<Value, String> {
        Ok(self.evaluate(value, 0)?.unwrap_or_default())
    }

    /// None stands for `AWS::NoValue`.
    fn evaluate(&self, value: &Value, depth: usize) -> Result<Option<Value>, String> {
        if depth > MOST_LEVELS {
            return Err("references form a circle".to_owned());
        }
        match value {
            Value::Array(list) => {
                let values = list.iter().filter_map(|item| self.evaluate(item, depth + 1).transpose());
                values.collect::<Result<_, _>>().map(Some)
            }
            Value::Object(fields) => match fields.iter().next() {
                Some((name, argument))
                    if fields.len() == 1 && (name == "Ref" || name.starts_with("Fn::")) =>
                {
                    self.function(name, argument, depth + 1)
                }
                Some((name, Value::String(condition))) if fields.len() == 1 && name == "Condition" => {
                    Ok(Some(self.condition(condition, depth + 1)?.into()))
                }
                _ => {
                    let mut resolved = Map::new();
                    for (key, value) in fields {
                        resolved.extend(self.evaluate(value, depth + 1)?.map(|value| (key.clone(), value)));
                    }
                    Ok(Some(resolved.into()))
                }
            },
            scalar => Ok(Some(scalar.clone())),
        }
    }

    fn function(&self, name: &str, argument: &Value, depth: usize) -> Result<Option<Value>, String> {
        if name == "Fn::If" {
            let branch = if self.condition(&text(&argument[0]), depth)? { 1 } else { 2 };
            return self.evaluate(&argument[branch], depth);
        }
        let argument = self.evaluate(argument, depth)?.unwrap_or_default();
        let value = match (name, items(&argument)) {
            ("Ref", [name]) if name == "AWS::NoValue" => return Ok(None),
            ("Ref" | "Fn::GetAtt", [name]) => self.lookup(&text(name), depth)?,
            ("Fn::GetAtt", [id, attribute]) => {
                self.lookup(&format!("{}.{}", text(id), text(attribute)), depth)?
            }
            ("Fn::Sub", [shape, ..]) => substitute(&text(shape), |name| match argument[1].get(name) {
                Some(value) => Ok(text(value)),
                None => self.lookup(name, depth).map(|value| text(&value)),
            })?
            .into(),
            ("Fn::Join", [glue, parts]) => {
                items(parts).iter().map(text).collect::<Vec<_>>().join(&text(glue)).into()
            }
            ("Fn::Split", [glue, whole]) => text(whole).split(&text(glue)).collect(),
            ("Fn::Select", [index, list]) => {
                let item = text(index).parse().ok().and_then(|index: usize| list.get(index));
                item.ok_or_else(|| format!("{list} has no item {index}"))?.clone()
            }
            ("Fn::FindInMap", [map, key, field]) => {
                self.body["Mappings"][text(map)][text(key)][text(field)].clone()
            }
            ("Fn::Equals", [left, right]) => (text(left) == text(right)).into(),
            ("Fn::Not", [flag]) => (flag != true).into(),
            ("Fn::And", flags) => flags.iter().all(|flag| flag == true).into(),
            ("Fn::Or", flags) => flags.iter().any(|flag| flag == true).into(),
            _ => return Err(format!("{name} with {argument} is not modelled")),
        };
        Ok(Some(value))
    }

    fn condition(&self, name: &str, depth: usize) -> Result<bool, String> {
        let condition =
            self.body["Conditions"].get(name).ok_or_else(|| format!("no condition is named {name}"))?;
        Ok(self.evaluate(condition, depth + 1)? == Some(Value::Bool(true)))
    }

    /// The value of `Name` or of `Name.Attribute`.
    fn lookup(&self, name: &str, depth: usize) -> Result<Value, String> {
        let pseudo = match name {
            "AWS::AccountId" => ACCOUNT,
            "AWS::Region" => REGION,
            "AWS::Partition" => "aws",
            "AWS::URLSuffix" => "amazonaws.com",
            "AWS::StackName" => STACK_NAME,
            "AWS::StackId" => &super::stack_id(),
            _ => "",
        };
        if !pseudo.is_empty() {
            return Ok(pseudo.into());
        }
        if let Some(value) = self.parameters.get(name) {
            return Ok(value.clone());
        }
        let (id, attribute) = name.split_once('.').unwrap_or((name, ""));
        let identity = self.identity(id, depth)?;
        Ok(match attribute {
            "" if identity.ref_is_arn => identity.arn.into(),
            attribute if attribute.ends_with("Arn") => identity.arn.into(),
            _ => identity.name.into(),
        })
    }

    pub fn identity(&self, id: &str, depth: usize) -> Result<Identity, String> {
        let resource = self.body["Resources"].get(id).ok_or_else(|| format!("nothing is named {id}"))?;
        let kind = text(&resource["Type"]);
        let (service, prefix, name_key) = match kind.rsplit("::").next().unwrap_or_default() {
            "Function" => ("lambda", "function:", "FunctionName"),
            "StateMachine" if kind.contains("Serverless") => ("states", "stateMachine:", "Name"),
            "StateMachine" => ("states", "stateMachine:", "StateMachineName"),
            "Table" | "SimpleTable" => ("dynamodb", "table/", "TableName"),
            "Topic" => ("sns", "", "TopicName"),
            "Queue" => ("sqs", "", "QueueName"),
            "Role" => ("iam", "role/", "RoleName"),
            "ManagedPolicy" => ("iam", "policy/", "ManagedPolicyName"),
            "Rule" => ("events", "rule/", "Name"),
            "LogGroup" => ("logs", "log-group:", "LogGroupName"),
            _ => ("cloudformation", "resource/", "Name"),
        };
        let name = match self.evaluate(&resource["Properties"][name_key], depth + 1)? {
            Some(Value::String(name)) => name,
            _ => format!("{STACK_NAME}-{id}"),
        };
        let region = if service == "iam" { "" } else { REGION };
        let ref_is_arn = matches!(service, "sns" | "states") || prefix == "policy/";
        Ok(Identity { arn: format!("arn:aws:{service}:{region}:{ACCOUNT}:{prefix}{name}"), name, ref_is_arn })
    }
}

pub struct Identity {
    pub name: String,
    pub arn: String,
    ref_is_arn: bool,
}

/// Replaces each `${Name}`. `${!Name}` stands for those characters without the `!`.
pub fn substitute(shape: &str, lookup: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut pieces = shape.split("${");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').ok_or_else(|| format!("${{{piece} is never closed"))?;
        result += &match name.strip_prefix('!') {
            Some(literal) => format!("${{{literal}}}"),
            None => lookup(name)?,
        };
        result += rest;
    }
    Ok(result)
}

/// Spells `!Sub x` as `{"Fn::Sub": x}`.
fn long_form(yaml: Yaml) -> Result<Value, String> {
    match yaml {
        Yaml::Tagged(tagged) => {
            let tag = tagged.tag.to_string();
            let name = match tag.trim_start_matches('!') {
                name @ ("Ref" | "Condition") => name.to_owned(),
                name => format!("Fn::{name}"),
            };
            Ok(json!({ name: long_form(tagged.value)? }))
        }
        Yaml::Sequence(list) => list.into_iter().map(long_form).collect(),
        Yaml::Mapping(fields) => {
            // A bare `Null`, IAM's condition operator, is a null to YAML.
            let key =
                |key| long_form(key).map(|key| if key.is_null() { "Null".to_owned() } else { text(&key) });
            fields.into_iter().map(|(name, value)| Ok((key(name)?, long_form(value)?))).collect()
        }
        scalar => serde_json::to_value(scalar).map_err(|error| error.to_string()),
    }
}
