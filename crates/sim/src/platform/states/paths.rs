//! Reference paths, payload templates and choice rules.

use std::cmp::Ordering;

use serde_json::{Value, json};

use super::definition::Path;
use crate::platform::Failure;

pub fn runtime(cause: String) -> Failure {
    Failure::new("States.Runtime", cause)
}

/// What `$` and `$$` stand for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub data: &'a Value,
    pub context: &'a Value,
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.trim_start_matches('$').split(['.', '[', ']', '\'']).filter(|step| !step.is_empty())
}

impl<'a> Scope<'a> {
    fn find(self, path: &str) -> Option<&'a Value> {
        let root = if path.starts_with("$$") { self.context } else { self.data };
        steps(path).try_fold(root, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            value => value.get(step),
        })
    }

    pub fn get(self, path: &str) -> Result<Value, Failure> {
        if let Some(arguments) = path.strip_prefix("States.Format('").and_then(|rest| rest.strip_suffix(')'))
        {
            return self.format(arguments);
        }
        if !path.starts_with('$') {
            return Err(runtime(format!("The simulator does not model {path}")));
        }
        let found = self.find(path).cloned();
        found.ok_or_else(|| {
            runtime(format!("The JSONPath '{path}' could not be found in the input {}", self.data))
        })
    }

    fn format(self, arguments: &str) -> Result<Value, Failure> {
        let (shape, paths) = arguments.rsplit_once('\'').unwrap_or((arguments, ""));
        let shape = shape.replace("\\'", "'");
        let mut paths = paths.split(',').skip(1).map(str::trim);
        let mut pieces = shape.split("{}");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match self.get(paths.next().unwrap_or_default())? {
                Value::String(value) => text += &value,
                value => text += &value.to_string(),
            }
            text += piece;
        }
        Ok(text.into())
    }

    /// Applies an `InputPath` or an `OutputPath`.
    pub fn select(self, path: &Path) -> Result<Value, Failure> {
        path.0.as_deref().map_or(Ok(json!({})), |path| self.get(path))
    }

    /// Applies `Parameters` or a `ResultSelector`, if there is one.
    pub fn shape(self, template: Option<&Value>) -> Result<Value, Failure> {
        match template {
            None => Ok(self.data.clone()),
            Some(Value::Array(items)) => items.iter().map(|item| self.shape(Some(item))).collect(),
            Some(Value::Object(fields)) => fields
                .iter()
                .map(|(key, value)| match key.strip_suffix(".$") {
                    Some(key) => Ok((key, self.get(value.as_str().unwrap_or_default())?)),
                    None => Ok((key.as_str(), self.shape(Some(value))?)),
                })
                .collect(),
            Some(scalar) => Ok(scalar.clone()),
        }
    }

    pub fn seconds(self, fixed: Option<u64>, path: Option<&str>) -> Result<Option<u64>, Failure> {
        let Some(path) = path else { return Ok(fixed) };
        let value = self.get(path)?;
        let seconds = value.as_u64().filter(|seconds| *seconds <= 99_999_999);
        seconds.map(Some).ok_or_else(|| runtime(format!("{path} is {value}, not a whole number of seconds")))
    }

    pub fn text(self, fixed: Option<&str>, path: Option<&str>) -> Result<String, Failure> {
        match path.map(|path| self.get(path)).transpose()? {
            None => Ok(fixed.unwrap_or_default().to_owned()),
            Some(Value::String(text)) => Ok(text),
            Some(other) => Err(runtime(format!("{other} is not a string"))),
        }
    }

    pub fn chooses(self, rule: &Value) -> Result<bool, Failure> {
        let mut fields = rule.as_object().into_iter().flatten();
        let test = fields.find(|(name, _)| !matches!(name.as_str(), "Variable" | "Next" | "Comment"));
        let (operator, operand) = test.ok_or_else(|| runtime(format!("The rule {rule} tests nothing")))?;
        let variable = rule["Variable"].as_str().unwrap_or_default();
        match operator.as_str() {
            "Not" => Ok(!self.chooses(operand)?),
            "And" | "Or" => {
                let decisive = operator == "Or";
                for rule in operand.as_array().into_iter().flatten() {
                    if self.chooses(rule)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            "IsPresent" => Ok(operand == self.find(variable).is_some()),
            operator => compare(operator, &self.get(variable)?, operand),
        }
    }
}

fn compare(operator: &str, value: &Value, operand: &Value) -> Result<bool, Failure> {
    let order = value.as_f64().zip(operand.as_f64()).map(|(value, operand)| value.total_cmp(&operand));
    Ok(match operator {
        "IsNull" => operand == value.is_null(),
        "IsString" => operand == value.is_string(),
        "StringEquals" | "BooleanEquals" => value == operand,
        "NumericEquals" => order.is_some_and(Ordering::is_eq),
        "NumericLessThan" => order.is_some_and(Ordering::is_lt),
        "NumericLessThanEquals" => order.is_some_and(Ordering::is_le),
        "NumericGreaterThan" => order.is_some_and(Ordering::is_gt),
        "NumericGreaterThanEquals" => order.is_some_and(Ordering::is_ge),
        _ => return Err(runtime(format!("The simulator does not model {operator}"))),
    })
}

/// Applies a `ResultPath`.
pub fn place(mut data: Value, path: &Path, result: Value) -> Result<Value, Failure> {
    let Some(path) = &path.0 else { return Ok(data) };
    let mut slot = &mut data;
    for step in steps(path) {
        let mismatch = || Failure::new("States.ResultPathMatchFailure", format!("Unable to apply {path}"));
        slot = slot.as_object_mut().ok_or_else(mismatch)?.entry(step).or_insert_with(|| json!({}));
    }
    *slot = result;
    Ok(data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_read_the_data_and_the_context() {
        let scope =
            Scope { data: &json!({ "a": [{ "b": 1 }] }), context: &json!({ "Task": { "Token": "t" } }) };
        let template =
            json!({ "x": { "y.$": "$.a[0].b" }, "z.$": "States.Format('{}, {}', $$.Task.Token, $.a[0].b)" });
        assert_eq!(scope.shape(Some(&template)).unwrap(), json!({ "x": { "y": 1 }, "z": "t, 1" }));
    }

    #[test]
    fn a_choice_on_a_missing_field_is_a_runtime_error_unless_guarded() {
        let scope = Scope { data: &json!({}), context: &json!({}) };
        let test = json!({ "Variable": "$.step", "StringEquals": "Wait" });
        assert_eq!(scope.chooses(&test).unwrap_err().name, "States.Runtime");
        let guarded = json!({ "And": [{ "Variable": "$.step", "IsPresent": true }, test] });
        assert!(!scope.chooses(&guarded).unwrap());
    }
}
