//! IAM identity policies: does a role allow an action on a resource?

use std::collections::BTreeMap;

use serde_json::Value;
use wildmatch::WildMatch;

use super::{items, text};

/// Condition keys, in lower case, with their values.
pub type Context = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default)]
pub struct Role {
    statements: Vec<Statement>,
}

#[derive(Debug, Clone)]
struct Statement {
    /// The logical id of the resource that declares it.
    policy: String,
    allows: bool,
    action_names: Vec<String>,
    actions: Vec<WildMatch>,
    resources: Vec<WildMatch>,
    conditions: Vec<Condition>,
}

#[derive(Debug, Clone)]
struct Condition {
    key: String,
    wanted: Vec<String>,
    comparison: Comparison,
    negated: bool,
    quantifier: Option<Quantifier>,
    if_exists: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Comparison {
    Null,
    Equals,
    EqualsIgnoringCase,
    Like,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Quantifier {
    All,
    Any,
}

impl Role {
    pub(super) fn attach(&mut self, policy: &str, document: &Value) -> Result<(), String> {
        let statements = document.get("Statement").ok_or_else(|| format!("{document} is not a policy"))?;
        for statement in items(statements) {
            self.statements.push(Statement::parse(policy, statement)?);
        }
        Ok(())
    }

    pub(crate) fn allows(&self, action: &str, resource: &str, context: &Context) -> bool {
        let action = action.to_ascii_lowercase();
        let mut applying =
            self.statements.iter().filter(|it| it.applies(&action, resource, context)).peekable();
        applying.peek().is_some() && applying.all(|statement| statement.allows)
    }

    /// Every action that some statement allows, as the template spells it, after its policy's logical id.
    pub fn granted(&self) -> impl Iterator<Item = (&str, &str)> {
        let allowing = self.statements.iter().filter(|it| it.allows);
        allowing.flat_map(|it| it.action_names.iter().map(|action| (it.policy.as_str(), action.as_str())))
    }
}

impl Statement {
    fn parse(policy: &str, statement: &Value) -> Result<Self, String> {
        let mut keys = statement.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(key) =
            keys.find(|key| !["Sid", "Effect", "Action", "Resource", "Condition"].contains(&&***key))
        {
            return Err(format!("the policy element {key} is not modelled"));
        }
        let mut conditions = Vec::new();
        for (operator, keys) in statement["Condition"].as_object().into_iter().flatten() {
            for (key, wanted) in keys.as_object().into_iter().flatten() {
                conditions.push(Condition::parse(operator, key, wanted)?);
            }
        }
        let action_names: Vec<_> = items(&statement["Action"]).iter().map(text).collect();
        Ok(Self {
            policy: policy.to_owned(),
            allows: statement["Effect"] == "Allow",
            actions: action_names.iter().map(|name| WildMatch::new(&name.to_ascii_lowercase())).collect(),
            action_names,
            resources: items(&statement["Resource"]).iter().map(|arn| WildMatch::new(&text(arn))).collect(),
            conditions,
        })
    }

    fn applies(&self, action: &str, resource: &str, context: &Context) -> bool {
        self.actions.iter().any(|shape| shape.matches(action))
            && self.resources.iter().any(|shape| shape.matches(resource))
            && self.conditions.iter().all(|condition| condition.holds(context))
    }
}

impl Condition {
    fn parse(operator: &str, key: &str, wanted: &Value) -> Result<Self, String> {
        let (quantifier, name) = match operator.split_once(':') {
            Some(("ForAllValues", name)) => (Some(Quantifier::All), name),
            Some(("ForAnyValue", name)) => (Some(Quantifier::Any), name),
            _ => (None, operator),
        };
        let comparison = match name.trim_end_matches("IfExists") {
            "Null" => Comparison::Null,
            "StringEquals" | "StringNotEquals" | "Bool" => Comparison::Equals,
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" => Comparison::EqualsIgnoringCase,
            "StringLike" | "StringNotLike" | "ArnLike" | "ArnNotLike" | "ArnEquals" => Comparison::Like,
            _ => return Err(format!("the condition operator {operator} is not modelled")),
        };
        Ok(Self {
            key: key.to_lowercase(),
            wanted: items(wanted).iter().map(text).collect(),
            comparison,
            negated: name.contains("Not"),
            quantifier,
            if_exists: name.ends_with("IfExists"),
        })
    }

    fn holds(&self, context: &Context) -> bool {
        let values = context.get(&self.key).map_or(&[][..], Vec::as_slice);
        if self.comparison == Comparison::Null {
            return self.wanted.contains(&values.is_empty().to_string());
        }
        let passes = |value: &String| {
            let found = self.wanted.iter().any(|wanted| match self.comparison {
                Comparison::Like => WildMatch::new(wanted).matches(value),
                Comparison::EqualsIgnoringCase => wanted.eq_ignore_ascii_case(value),
                Comparison::Equals | Comparison::Null => wanted == value,
            });
            found != self.negated
        };
        match self.quantifier {
            Some(Quantifier::All) => values.iter().all(passes),
            None if values.is_empty() => self.if_exists || self.negated,
            Some(Quantifier::Any) if values.is_empty() => self.if_exists,
            Some(Quantifier::Any) | None => values.iter().any(passes),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn role(statements: Value) -> Role {
        let mut role = Role::default();
        role.attach("Policy", &json!({ "Statement": statements })).unwrap();
        role
    }

    fn context(key: &str, values: &[&str]) -> Context {
        [(key.to_lowercase(), values.iter().map(|value| value.to_string()).collect())].into()
    }

    #[test]
    fn a_deny_beats_an_allow() {
        let role = role(json!([
            { "Effect": "Allow", "Action": "ecs:*", "Resource": "*" },
            { "Effect": "Deny", "Action": "ECS:Stop*", "Resource": "arn:*:task/prod/*" },
        ]));
        assert!(role.allows("ecs:StopTask", "arn:aws:task/test/1", &Context::new()));
        assert!(!role.allows("ecs:StopTask", "arn:aws:task/prod/1", &Context::new()));
        assert!(!role.allows("ec2:StopInstances", "*", &Context::new()));
    }

    #[test]
    fn conditions_treat_missing_and_many_values_as_iam_does() {
        for (operator, wanted, values, allowed) in [
            ("Null", json!(false), &[][..], false),
            ("Null", json!("false"), &["x"], true),
            ("StringEquals", json!("x"), &[], false),
            ("StringEqualsIfExists", json!("x"), &[], true),
            ("StringNotEquals", json!("x"), &[], true),
            ("StringNotEquals", json!(["x", "y"]), &["y"], false),
            ("ForAllValues:StringLike", json!("c:*"), &[], true),
            ("ForAllValues:StringLike", json!("c:*"), &["c:a", "Name"], false),
            ("ForAnyValue:StringLike", json!("c:*"), &["c:a", "Name"], true),
        ] {
            let condition = json!({ operator: { "aws:Key": wanted } });
            let role =
                role(json!({ "Effect": "Allow", "Action": "*", "Resource": "*", "Condition": condition }));
            assert_eq!(
                role.allows("a:B", "*", &context("aws:key", values)),
                allowed,
                "{condition} {values:?}"
            );
        }
    }
}
