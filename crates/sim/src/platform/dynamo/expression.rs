//! Update expressions, and condition expressions, which also serve as key conditions and filters.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

/// Those of DynamoDB's reserved words that are likely names for an attribute.
const RESERVED: [&str; 24] = [
    "action",
    "count",
    "data",
    "format",
    "group",
    "hash",
    "item",
    "key",
    "lock",
    "name",
    "owner",
    "range",
    "record",
    "size",
    "source",
    "state",
    "status",
    "time",
    "timestamp",
    "token",
    "ttl",
    "type",
    "value",
    "write",
];

#[derive(Debug)]
pub enum Condition {
    Exists(String),
    BeginsWith(String, Value),
    Compare(String, fn(Ordering) -> bool, Value),
    Equals(String, Value),
    Not(Box<Condition>),
    And(Vec<Condition>),
    Or(Vec<Condition>),
}

impl Condition {
    pub fn holds(&self, item: &Value) -> bool {
        match self {
            Self::Exists(name) => item.get(name).is_some(),
            Self::BeginsWith(name, prefix) => item[name]["S"]
                .as_str()
                .zip(prefix["S"].as_str())
                .is_some_and(|(text, it)| text.starts_with(it)),
            Self::Compare(name, accepts, value) => order(&item[name], value).is_some_and(accepts),
            Self::Equals(name, value) => item[name] == *value,
            Self::Not(inner) => !inner.holds(item),
            Self::And(all) => all.iter().all(|inner| inner.holds(item)),
            Self::Or(any) => any.iter().any(|inner| inner.holds(item)),
        }
    }

    /// The value that an attribute must have for the condition to hold.
    pub fn pins(&self, attribute: &str) -> Option<&Value> {
        match self {
            Self::Equals(name, value) if name == attribute => Some(value),
            Self::And(all) => all.iter().find_map(|inner| inner.pins(attribute)),
            _ => None,
        }
    }
}

/// One action of an update expression.
pub enum Change {
    Set(String, Value),
    /// To a set of strings.
    Add(String, Vec<Value>),
}

impl Change {
    pub fn apply(&self, item: &mut Value) -> Result<(), String> {
        match self {
            Self::Set(name, value) => item[name] = value.clone(),
            Self::Add(name, added) => {
                let mut all = item
                    .get(name)
                    .map_or(Some(Vec::new()), |it| it["SS"].as_array().cloned())
                    .ok_or("An operand in the update expression has an incorrect data type")?;
                all.retain(|it| !added.contains(it));
                // A set has no order, so the newest does not come last.
                item[name] = json!({ "SS": Vec::from_iter(added.iter().chain(&all)) });
            }
        }
        Ok(())
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |value: &Value| value["N"].as_str()?.parse::<f64>().ok();
    match (left["S"].as_str(), right["S"].as_str()) {
        (Some(left), Some(right)) => Some(left.cmp(right)),
        _ => number(left)?.partial_cmp(&number(right)?),
    }
}

/// The `#names` and `:values` of one request, each of which some expression must use.
pub struct Placeholders {
    given: Map<String, Value>,
    used: BTreeSet<String>,
}

impl Placeholders {
    pub fn new(names: Option<&Value>, values: Option<&Value>) -> Self {
        let given = names.into_iter().chain(values).filter_map(Value::as_object).flatten();
        Self {
            given: given.map(|(key, value)| (key.clone(), value.clone())).collect(),
            used: BTreeSet::new(),
        }
    }

    pub fn parse(&mut self, expression: &str) -> Result<Condition, String> {
        if expression.len() > 4096 {
            return Err("Expression size has exceeded the maximum allowed size".to_owned());
        }
        let mut parser = Parser { rest: expression, placeholders: self };
        let condition = parser.any_of()?;
        parser.expect("")?;
        Ok(condition)
    }

    /// Only `SET name = :value` and `ADD name :strings`, each once at most.
    pub fn parse_update(&mut self, expression: &str) -> Result<Vec<Change>, String> {
        let (mut parser, mut changes) = (Parser { rest: expression, placeholders: self }, Vec::new());
        if parser.accept("SET") {
            let name = parser.name()?;
            parser.expect("=")?;
            changes.push(Change::Set(name, parser.value()?));
        }
        if parser.accept("ADD") {
            let (name, value) = (parser.name()?, parser.value()?);
            let strings = value["SS"].as_array().filter(|it| !it.is_empty());
            changes.push(Change::Add(
                name,
                strings.ok_or("ADD takes a set of strings that is not empty")?.clone(),
            ));
        }
        parser.expect("").map(|()| changes)
    }

    pub fn finish(&self) -> Result<(), String> {
        match self.given.keys().find(|key| !self.used.contains(*key)) {
            Some(key) => {
                Err(format!("Value provided in ExpressionAttributes unused in expressions: keys: {{{key}}}"))
            }
            None => Ok(()),
        }
    }

    fn get(&mut self, key: &str) -> Result<Value, String> {
        self.used.insert(key.to_owned());
        self.given.get(key).cloned().ok_or_else(|| format!("An expression attribute is not defined: {key}"))
    }
}

struct Parser<'a> {
    rest: &'a str,
    placeholders: &'a mut Placeholders,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        let rest = self.rest.trim_start();
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let word = run(|c| c.is_alphanumeric() || "#:_".contains(c));
        let comparator = run(|c| "<>=".contains(c));
        &rest[..word.max(comparator).max(rest.chars().next().map_or(0, char::len_utf8))]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest.trim_start()[token.len()..];
        token
    }

    fn accept(&mut self, token: &str) -> bool {
        let found = self.peek().eq_ignore_ascii_case(token);
        if found {
            self.next();
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.accept(token) { Ok(()) } else { Err(format!("Syntax error; token: {:?}", self.peek())) }
    }

    fn any_of(&mut self) -> Result<Condition, String> {
        let mut options = vec![self.all_of()?];
        while self.accept("OR") {
            options.push(self.all_of()?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { Condition::Or(options) })
    }

    fn all_of(&mut self) -> Result<Condition, String> {
        let mut parts = vec![self.test()?];
        while self.accept("AND") {
            parts.push(self.test()?);
        }
        Ok(Condition::And(parts))
    }

    fn test(&mut self) -> Result<Condition, String> {
        let not = |condition| Condition::Not(Box::new(condition));
        if self.accept("NOT") {
            return self.test().map(not);
        }
        let condition = if self.accept("(") {
            self.any_of()?
        } else if self.accept("attribute_exists") {
            Condition::Exists(self.first_argument()?)
        } else if self.accept("attribute_not_exists") {
            not(Condition::Exists(self.first_argument()?))
        } else if self.accept("begins_with") {
            let name = self.first_argument()?;
            self.expect(",")?;
            Condition::BeginsWith(name, self.value()?)
        } else {
            let (name, comparator, value) = (self.name()?, self.next(), self.value()?);
            return Ok(match comparator {
                "=" => Condition::Equals(name, value),
                "<>" => not(Condition::Equals(name, value)),
                "<" => Condition::Compare(name, Ordering::is_lt, value),
                "<=" => Condition::Compare(name, Ordering::is_le, value),
                ">" => Condition::Compare(name, Ordering::is_gt, value),
                ">=" => Condition::Compare(name, Ordering::is_ge, value),
                other => return Err(format!("The simulator does not model {other:?}")),
            });
        };
        self.expect(")")?;
        Ok(condition)
    }

    fn first_argument(&mut self) -> Result<String, String> {
        self.expect("(")?;
        self.name()
    }

    fn name(&mut self) -> Result<String, String> {
        match self.next() {
            name if name.starts_with('#') => {
                Ok(self.placeholders.get(name)?.as_str().unwrap_or_default().to_owned())
            }
            name if RESERVED.contains(&&*name.to_lowercase()) => {
                Err(format!("Attribute name is a reserved keyword; reserved keyword: {name}"))
            }
            name => Ok(name.to_owned()),
        }
    }

    fn value(&mut self) -> Result<Value, String> {
        let key = self.next();
        self.placeholders.get(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placeholders() -> Placeholders {
        Placeholders::new(Some(&json!({ "#v": "version" })), Some(&json!({ ":n": { "N": "10" } })))
    }

    #[test]
    fn and_binds_tighter_than_or_and_numbers_compare_as_numbers() {
        let item = json!({ "version": { "N": "9" } });
        for (expression, holds) in [
            ("#v < :n", true),
            ("#v=:n", false),
            ("absent <> :n", true),
            ("attribute_exists(#v) OR #v = :n and attribute_exists(absent)", true),
            ("(attribute_exists(#v) OR #v = :n) AND NOT attribute_not_exists(absent)", false),
        ] {
            assert_eq!(placeholders().parse(expression).unwrap().holds(&item), holds, "{expression}");
        }
    }

    #[test]
    fn reserved_words_and_unused_or_unknown_placeholders_are_refused() {
        assert!(placeholders().parse("attribute_exists(Group)").unwrap_err().contains("reserved"));
        assert!(placeholders().parse("#v = :other").is_err());
        let mut placeholders = placeholders();
        placeholders.parse("attribute_exists(#v)").unwrap();
        assert!(placeholders.finish().unwrap_err().contains(":n"));
    }
}
