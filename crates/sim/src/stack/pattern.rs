//! EventBridge event patterns.

use serde_json::Value;
use wildmatch::WildMatchPattern;

/// Every clause must hold.
#[derive(Debug, Clone)]
pub struct Pattern(Vec<Clause>);

#[derive(Debug, Clone)]
enum Clause {
    Leaf(String, Vec<Test>),
    Nested(String, Pattern),
    AnyOf(Vec<Pattern>),
}

#[derive(Debug, Clone)]
enum Test {
    Equals(Value),
    EqualsIgnoringCase(String),
    Prefix(String),
    Suffix(String),
    Wildcard(String),
    Exists(bool),
    AnythingBut(Vec<Test>),
}

impl Pattern {
    pub fn parse(pattern: &Value) -> Result<Self, String> {
        let fields = pattern.as_object().ok_or_else(|| format!("the pattern {pattern} is not a mapping"))?;
        let clauses = fields.iter().map(|(name, wanted)| match wanted {
            Value::Array(options) if name == "$or" => {
                options.iter().map(Self::parse).collect::<Result<_, _>>().map(Clause::AnyOf)
            }
            Value::Array(tests) => Ok(Clause::Leaf(name.clone(), Test::parse_all(tests)?)),
            nested => Ok(Clause::Nested(name.clone(), Self::parse(nested)?)),
        });
        clauses.collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, event: &Value) -> bool {
        if let Value::Array(items) = event {
            return items.iter().any(|item| self.matches(item));
        }
        self.0.iter().all(|clause| match clause {
            Clause::AnyOf(options) => options.iter().any(|option| option.matches(event)),
            Clause::Nested(name, pattern) => pattern.matches(&event[name]),
            Clause::Leaf(name, tests) => {
                // Patterns see only leaves: an object, or an empty list, counts as absent.
                let values = match event.get(name) {
                    None | Some(Value::Object(_)) => &[],
                    Some(Value::Array(items)) => items.as_slice(),
                    Some(value) => std::slice::from_ref(value),
                };
                tests.iter().any(|test| match test {
                    Test::Exists(wanted) => *wanted != values.is_empty(),
                    test => values.iter().any(|value| test.passes(value)),
                })
            }
        })
    }
}

impl Test {
    fn parse_all(tests: &[Value]) -> Result<Vec<Self>, String> {
        tests.iter().map(Self::parse).collect()
    }

    fn parse(test: &Value) -> Result<Self, String> {
        let Value::Object(operators) = test else { return Ok(Self::Equals(test.clone())) };
        let operators: Vec<_> = operators.iter().map(|(name, operand)| (name.as_str(), operand)).collect();
        match operators[..] {
            [("prefix", Value::String(text))] => Ok(Self::Prefix(text.clone())),
            [("suffix", Value::String(text))] => Ok(Self::Suffix(text.clone())),
            [("wildcard", Value::String(text))] => Ok(Self::Wildcard(text.clone())),
            [("equals-ignore-case", Value::String(text))] => Ok(Self::EqualsIgnoringCase(text.clone())),
            [("exists", Value::Bool(wanted))] => Ok(Self::Exists(*wanted)),
            [("anything-but", Value::Array(tests))] => Self::parse_all(tests).map(Self::AnythingBut),
            [("anything-but", test)] => Ok(Self::AnythingBut(vec![Self::parse(test)?])),
            _ => Err(format!("the pattern operator {test} is not modelled")),
        }
    }

    fn passes(&self, value: &Value) -> bool {
        let text = value.as_str();
        match self {
            Self::Equals(wanted) => value == wanted,
            Self::EqualsIgnoringCase(wanted) => text.is_some_and(|text| text.eq_ignore_ascii_case(wanted)),
            Self::Prefix(prefix) => text.is_some_and(|text| text.starts_with(prefix)),
            Self::Suffix(suffix) => text.is_some_and(|text| text.ends_with(suffix)),
            Self::Wildcard(shape) => {
                text.is_some_and(|text| WildMatchPattern::<'*', '\0'>::new(shape).matches(text))
            }
            Self::Exists(wanted) => *wanted,
            Self::AnythingBut(tests) => !tests.iter().any(|test| test.passes(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn patterns_match_as_in_eventbridge() {
        let event =
            json!({ "source": "aws.ecs", "detail": { "keys": ["a", "changeover:x"], "sub": { "n": 1 } } });
        for (pattern, matches) in [
            (json!({ "source": ["aws.ec2", "aws.ecs"] }), true),
            (json!({ "source": ["AWS.ECS"] }), false),
            (json!({ "source": [{ "suffix": "ecs" }], "other": ["x"] }), false),
            (json!({ "detail": { "keys": [{ "prefix": "changeover:" }] } }), true),
            (json!({ "detail": { "errorCode": [{ "exists": false }] } }), true),
            (json!({ "detail": { "sub": [{ "exists": true }] } }), false),
            (json!({ "source": [{ "anything-but": ["aws.ecs"] }] }), false),
            (json!({ "source": [{ "anything-but": { "prefix": "my." } }] }), true),
            (json!({ "absent": [{ "anything-but": "x" }] }), false),
            (json!({ "$or": [{ "source": ["x"] }, { "detail": { "sub": { "n": [1] } } }] }), true),
        ] {
            assert_eq!(Pattern::parse(&pattern).unwrap().matches(&event), matches, "{pattern}");
        }
    }

    #[test]
    fn an_operator_that_is_not_modelled_is_refused() {
        assert!(Pattern::parse(&json!({ "a": [{ "cidr": "10.0.0.0/8" }] })).is_err());
        assert!(Pattern::parse(&json!({ "a": "not in a list" })).is_err());
    }
}
