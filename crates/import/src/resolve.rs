//! Works out the template functions whose result the file itself settles.

use std::collections::BTreeSet;

use serde_norway::Value;

use crate::budget::{Budget, VALUE_BYTES};
use crate::document::{entries, flag, get, same_word, text, why_unsettled};

/// Conditions can refer to each other in a circle.
const MOST_STEPS: u32 = 200;

const HEAT_FUNCTIONS: [&str; 10] = [
    "get_param",
    "get_attr",
    "get_resource",
    "if",
    "yaql",
    "str_replace",
    "list_join",
    "list_concat",
    "map_merge",
    "map_replace",
];

/// A value, or why it cannot be known. Null stands for a setting that is left out.
type Resolved = Result<Value, String>;

pub(crate) struct Resolver<'a> {
    template: &'a Value,
    budget: &'a Budget,
    /// The parameters whose defaults were used.
    pub(crate) defaults: BTreeSet<String>,
    steps: u32,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(template: &'a Value, budget: &'a Budget) -> Self {
        Self { template, budget, defaults: BTreeSet::new(), steps: 0 }
    }

    /// Resolves the value itself. What a list or a mapping holds is left for when it is read.
    pub(crate) fn resolve(&mut self, value: &Value) -> Resolved {
        self.steps = 0;
        let resolved = self.value(value);
        self.budget.spend(resolved.as_ref().map_or_else(String::len, |_| 0))?;
        resolved
    }

    fn value(&mut self, value: &Value) -> Resolved {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Err(format!("its functions do not settle within {MOST_STEPS} steps"));
        }
        self.budget.spend(VALUE_BYTES * value.as_mapping().map_or(1, |map| map.len()))?;
        if let Some(reason) = why_unsettled(value) {
            return Err(reason.to_owned());
        }
        let Some((function, argument)) = call(value) else {
            return match value {
                Value::String(text) if ["{{", "{%", "${"].iter().any(|mark| text.contains(mark)) => {
                    Err(format!("{:?} is filled in when the tool runs", text.trim()))
                }
                // YAML reads an unquoted `{{ name }}` as a mapping whose key is a mapping.
                Value::Mapping(map) if map.keys().any(Value::is_mapping) => {
                    Err("it is a placeholder that is filled in when the tool runs".to_owned())
                }
                _ => self.budget.copy(value),
            };
        };
        match (function.as_str(), argument.as_sequence().map(Vec::as_slice)) {
            ("Ref" | "get_param", None) => self.text(argument).and_then(|name| self.reference(&name)),
            ("Sub", None) => self.substitute(argument, &Value::Null),
            ("Sub", Some([pattern, variables])) => self.substitute(pattern, variables),
            ("Join", Some([separator, Value::Sequence(parts)])) => {
                let parts = parts.iter().map(|part| self.text(part)).collect::<Result<Vec<_>, _>>()?;
                let separator = self.text(separator)?;
                self.budget.spend(separator.len() * parts.len())?;
                Ok(parts.join(&separator).into())
            }
            ("FindInMap", Some([map, first, second])) => {
                let (map, first, second) = (self.text(map)?, self.text(first)?, self.text(second)?);
                let found = self.declared("Mappings", &map).and_then(|map| map.get(&first)?.get(&second));
                self.value(found.ok_or_else(|| format!("the mapping {map} has no {first}.{second}"))?)
            }
            ("If", Some([condition, then, otherwise])) => {
                let holds = flag(&self.condition(condition)?)?;
                self.value(if holds { then } else { otherwise })
            }
            ("Condition", None) => self.condition(argument),
            ("Equals", Some([a, b])) => Ok((self.text(a)? == self.text(b)?).into()),
            ("Not", Some([inner])) => Ok((!flag(&self.value(inner)?)?).into()),
            ("And" | "Or", Some(parts)) => {
                let parts =
                    parts.iter().map(|part| flag(&self.value(part)?)).collect::<Result<Vec<_>, _>>()?;
                Ok(if function == "And" { !parts.contains(&false) } else { parts.contains(&true) }.into())
            }
            _ => Err(format!("it comes from {function}, whose result is known only when the tool runs")),
        }
    }

    /// Unlike a setting, a part of a longer text keeps its spaces.
    fn text(&mut self, value: &Value) -> Result<String, String> {
        match self.value(value)? {
            Value::String(text) => Ok(text),
            other => text(&other),
        }
    }

    fn reference(&mut self, name: &str) -> Resolved {
        if name == "AWS::NoValue" {
            return Ok(Value::Null);
        }
        if let Some(parameter) = self.declared("Parameters", name) {
            // The default of such a parameter is the name of the value, not the value.
            if type_of(parameter).is_some_and(|kind| kind.starts_with("AWS::SSM::Parameter::Value")) {
                return Err(format!("the parameter {name} takes its value from Systems Manager"));
            }
            let default = get(parameter, "Default").filter(|default| !default.is_null());
            let value = self.value(default.ok_or_else(|| format!("the parameter {name} has no default"))?)?;
            self.defaults.insert(name.to_owned());
            return Ok(value);
        }
        // A reference to an alarm gives its name.
        let resource = self.declared("Resources", name);
        let alarm = resource
            .filter(|resource| type_of(resource).is_some_and(|kind| kind.starts_with("AWS::CloudWatch::")));
        match alarm.and_then(|alarm| get(get(alarm, "Properties")?, "AlarmName")) {
            Some(alarm_name) => self.value(alarm_name),
            None if resource.is_some() => {
                Err(format!("the name of {name} is known only once the stack exists"))
            }
            None => Err(format!("the file does not give the value of {name}")),
        }
    }

    fn substitute(&mut self, pattern: &Value, variables: &Value) -> Resolved {
        let mut rest = pattern.as_str().ok_or("Sub needs a text")?;
        self.budget.spend(rest.len())?;
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}').ok_or("a ${ in Sub is never closed")?;
            let value = match variables.get(name.trim()) {
                Some(variable) => self.value(variable)?,
                None => self.reference(name.trim())?,
            };
            filled.extend([before, &self.text(&value)?]);
            rest = after;
        }
        Ok((filled + rest).into())
    }

    fn condition(&mut self, name: &Value) -> Resolved {
        let name = text(name)?;
        self.value(
            self.declared("Conditions", &name).ok_or_else(|| format!("the file has no condition {name}"))?,
        )
    }

    /// Names that the template's author chose are matched exactly.
    fn declared(&self, section: &str, name: &str) -> Option<&'a Value> {
        let size = |value: &Value| -> usize { entries(value).map(|(key, _)| VALUE_BYTES + key.len()).sum() };
        self.budget.spend(name.len() + size(self.template)).ok()?;
        let found = get(self.template, section)?.get(name)?;
        self.budget.spend(size(found)).ok().map(|()| found)
    }
}

pub(crate) fn type_of(declaration: &Value) -> Option<String> {
    text(get(declaration, "Type")?).ok()
}

/// The function that a value calls, in its short or its long form, and its argument.
fn call(value: &Value) -> Option<(String, &Value)> {
    if let Value::Tagged(tagged) = value {
        return Some((tagged.tag.to_string().trim_start_matches('!').to_owned(), &tagged.value));
    }
    let alone = value.as_mapping()?.len() == 1;
    entries(value).find_map(|(key, argument)| match key.strip_prefix("Fn::") {
        Some(function) => Some((function.to_owned(), argument)),
        None => {
            let function =
                ["Ref", "Condition"].into_iter().chain(HEAT_FUNCTIONS).find(|name| same_word(name, &key));
            function.filter(|_| alone).map(|function| (function.to_owned(), argument))
        }
    })
}
