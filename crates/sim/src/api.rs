//! What every simulated service shares: errors, and a reader for parameters.
//!
//! Inputs and outputs are JSON trees whose keys are the wire names, with no list wrappers. In the
//! query protocols every input scalar is a string.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

pub const ACCOUNT: &str = "123456789012";
pub const REGION: &str = "us-east-1";

/// Counted from 1.
pub fn vpc(number: u32) -> String {
    format!("vpc-{number:017x}")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    AutoScaling,
    Ecs,
    Ec2,
    Elb,
    ElbV2,
    Ssm,
    CloudWatch,
    CloudFormation,
    CloudTrail,
    Sts,
    DynamoDb,
    StepFunctions,
    Sns,
    EventBridge,
    Lambda,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct ApiError {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl ApiError {
    /// An error that is the caller's fault: HTTP 400.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { status: 400, code: code.into(), message: message.into() }
    }

    /// A bad parameter, under the code that `service` uses for one.
    pub fn invalid(service: Service, message: impl Into<String>) -> Self {
        let code = match service {
            Service::Ecs => "InvalidParameterException",
            Service::Ec2 | Service::CloudWatch => "InvalidParameterValue",
            Service::Sns => "InvalidParameter",
            Service::Lambda => "InvalidParameterValueException",
            Service::AutoScaling | Service::Elb | Service::ElbV2 | Service::CloudFormation | Service::Sts => {
                "ValidationError"
            }
            Service::Ssm
            | Service::CloudTrail
            | Service::DynamoDb
            | Service::StepFunctions
            | Service::EventBridge => "ValidationException",
        };
        Self::new(code, message)
    }

    /// Something that AWS accepts and the simulator does not. It has a code of its own, so that no
    /// caller takes it for an answer.
    pub fn not_modelled(what: impl std::fmt::Display) -> Self {
        Self::new("NotModelled", format!("the simulator does not model {what}"))
    }
}

#[derive(Clone, Copy)]
enum Read {
    Whole,
    ByMember,
}

/// Reads the parameters of a call and remembers which, so that [`Input::finish`] can refuse the rest.
#[derive(Clone)]
pub struct Input<'a> {
    service: Service,
    value: &'a Value,
    /// Keyed by a member's address, which identifies it at any depth while the tree is borrowed.
    read: Rc<RefCell<BTreeMap<*const Value, Read>>>,
}

impl<'a> Input<'a> {
    pub fn new(service: Service, value: &'a Value) -> Self {
        Self { service, value, read: Rc::default() }
    }

    pub fn invalid(&self, message: impl Into<String>) -> ApiError {
        ApiError::invalid(self.service, message)
    }

    /// A member with all that is inside it.
    pub fn value(&self, key: &str) -> Option<&'a Value> {
        self.member(key, Read::Whole)
    }

    /// Accepts members that have no bearing on the model.
    pub fn ignore(&self, keys: &[&str]) {
        for key in keys {
            self.value(key);
        }
    }

    pub fn str(&self, key: &str) -> Option<&'a str> {
        // A member that is not text stays unread, so `finish` refuses it.
        self.value.get(key)?.as_str().and_then(|_| self.value(key)?.as_str())
    }

    pub fn required_str(&self, key: &str) -> Result<&'a str, ApiError> {
        self.str(key).ok_or_else(|| self.missing(key))
    }

    pub fn int(&self, key: &str) -> Result<Option<i64>, ApiError> {
        self.scalar(key, Value::as_i64, "an integer")
    }

    pub fn required_int(&self, key: &str) -> Result<i64, ApiError> {
        self.int(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn bool(&self, key: &str) -> Result<Option<bool>, ApiError> {
        self.scalar(key, Value::as_bool, "true or false")
    }

    pub fn required_bool(&self, key: &str) -> Result<bool, ApiError> {
        self.bool(key)?.ok_or_else(|| self.missing(key))
    }

    /// A list of strings, empty if absent.
    pub fn list(&self, key: &str) -> Vec<&'a str> {
        items(self.value(key)).iter().filter_map(Value::as_str).collect()
    }

    /// A structure, whose own members must be read in turn.
    pub fn child(&self, key: &str) -> Option<Input<'a>> {
        self.member(key, Read::ByMember).map(|value| Self { value, ..self.clone() })
    }

    /// A list of structures, empty if absent.
    pub fn children(&self, key: &str) -> Vec<Input<'a>> {
        items(self.member(key, Read::ByMember)).iter().map(|value| Self { value, ..self.clone() }).collect()
    }

    /// Refuses any parameter that was not read. A writing call does this before it takes effect.
    pub fn finish(&self) -> Result<(), ApiError> {
        match self.unread(self.value) {
            Some(path) => Err(ApiError::not_modelled(format_args!("the parameter {path}"))),
            None => Ok(()),
        }
    }

    pub fn missing(&self, key: &str) -> ApiError {
        self.invalid(format!("The parameter {key} is required"))
    }

    fn member(&self, key: &str, how: Read) -> Option<&'a Value> {
        let value = self.value.get(key).filter(|value| !value.is_null())?;
        self.read.borrow_mut().insert(value, how);
        Some(value)
    }

    fn scalar<T: std::str::FromStr>(
        &self,
        key: &str,
        typed: fn(&Value) -> Option<T>,
        kind: &str,
    ) -> Result<Option<T>, ApiError> {
        let parse = |value: &Value| {
            let parsed = typed(value).or_else(|| value.as_str()?.parse().ok());
            parsed.ok_or_else(|| self.invalid(format!("{key} must be {kind}, not {value}")))
        };
        self.value(key).map(parse).transpose()
    }

    fn unread(&self, value: &Value) -> Option<String> {
        match value {
            Value::Array(items) => items.iter().find_map(|item| self.unread(item)),
            Value::Object(members) => {
                members.iter().filter(|(_, v)| !v.is_null()).find_map(|(key, member)| {
                    match self.read.borrow().get(&std::ptr::from_ref(member)) {
                        None => Some(key.clone()),
                        Some(Read::Whole) => None,
                        Some(Read::ByMember) => self.unread(member).map(|path| format!("{key}.{path}")),
                    }
                })
            }
            _ => None,
        }
    }
}

/// The query protocols write an empty list as an empty string.
fn items(value: Option<&Value>) -> &[Value] {
    match value {
        None => &[],
        Some(Value::Array(items)) => items,
        Some(Value::String(text)) if text.is_empty() => &[],
        Some(single) => std::slice::from_ref(single),
    }
}
