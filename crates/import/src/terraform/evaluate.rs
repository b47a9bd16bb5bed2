//! Works out the expressions and blocks whose value the module's files settle.
//!
//! hcl-rs has an evaluator, but it sets no bound on its work, and gives up a whole object for one unknown item.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hcl_edit::expr::{
    BinaryOperator, Expression, ForExpr, FuncCall, ObjectKey, Traversal, TraversalOperator, UnaryOperator,
};
use hcl_edit::structure::{Block, Body, Structure};
use hcl_edit::template::Element;
use serde_norway::{Mapping, Value};

use super::declarations::{Module, argument, name};
use super::functions::{call, operate};
use super::value::{
    Fault, Outcome, flag, from_number, invalid, is_deeper, item, known, member, members, number, setting,
    text,
};
use crate::budget::{Budget, VALUE_BYTES};
use crate::error::DEEPEST;

pub(super) struct Evaluator<'a> {
    module: &'a Module,
    budget: &'a Budget,
    /// The variables whose defaults were used.
    pub(super) defaults: BTreeSet<String>,
    worked_out: BTreeMap<String, Outcome<Rc<Value>>>,
    /// What `each`, a `for` and a `dynamic` block stand for, the innermost last.
    bound: Vec<(&'a str, Rc<Value>)>,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(module: &'a Module, budget: &'a Budget) -> Self {
        Self {
            module,
            budget,
            defaults: BTreeSet::new(),
            worked_out: BTreeMap::new(),
            bound: Vec::new(),
            depth: 0,
        }
    }

    pub(super) fn with<T>(&mut self, name: &'a str, value: Value, work: impl FnOnce(&mut Self) -> T) -> T {
        self.bound.push((name, value.into()));
        let result = work(self);
        self.bound.pop();
        result
    }

    /// The wanted arguments and blocks. Several blocks of a kind make a list.
    pub(super) fn body(&mut self, body: &'a Body, wanted: fn(&str) -> bool) -> Mapping {
        let mut found: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
        for structure in body.iter().take_while(|it| self.budget.spend(VALUE_BYTES + name(it).len()).is_ok())
        {
            let values = match structure {
                _ if !wanted(name(structure)) => continue,
                Structure::Attribute(attribute) => vec![setting(self.value(&attribute.value))],
                Structure::Block(block) if block.has_ident("dynamic") => {
                    self.dynamic(name(structure), block).unwrap_or_else(|fault| vec![setting(Err(fault))])
                }
                Structure::Block(block) => vec![self.body(&block.body, |_| true).into()],
            };
            found.entry(name(structure)).or_default().extend(values);
        }
        let one = |mut all: Vec<Value>| if all.len() > 1 { Some(all.into()) } else { all.pop() };
        found
            .into_iter()
            .filter_map(|(name, all)| Some((name.into(), one(all).filter(|it| !it.is_null())?)))
            .collect()
    }

    fn dynamic(&mut self, kind: &'a str, block: &'a Block) -> Outcome<Vec<Value>> {
        self.spend(block.body.len() * VALUE_BYTES)?;
        let (Some(collection), Some(content)) =
            (argument(&block.body, "for_each"), block.body.get_blocks("content").next())
        else {
            return invalid("a dynamic block needs for_each and content");
        };
        let iterator = argument(&block.body, "iterator")
            .and_then(Expression::as_variable)
            .map_or(kind, |it| it.as_str());
        let mut blocks = Vec::new();
        for member in members(self.value(collection)?)? {
            self.spend(VALUE_BYTES)?;
            blocks.push(self.with(iterator, each(member), |this| this.body(&content.body, |_| true)).into());
        }
        Ok(blocks)
    }

    pub(super) fn value(&mut self, expression: &'a Expression) -> Outcome {
        let value = self.deeper(|this| this.evaluate(expression))?;
        known(&value)?;
        Ok(value)
    }

    fn deeper(&mut self, work: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        self.spend(VALUE_BYTES)?;
        if self.depth > DEEPEST {
            return Err(too_deep());
        }
        self.depth += 1;
        let value = work(self);
        self.depth -= 1;
        if let Err(Fault::Unknown(reason) | Fault::Invalid(reason)) = &value {
            self.spend(reason.len())?;
        }
        value
    }

    fn evaluate(&mut self, expression: &'a Expression) -> Outcome {
        match expression {
            Expression::Null(_) => Ok(Value::Null),
            Expression::Bool(flag) => Ok((*flag.value()).into()),
            Expression::Number(number) => from_number(number.as_f64().unwrap_or(f64::NAN)),
            Expression::String(text) => self.literal(text).map(Value::from),
            Expression::Array(items) => items.iter().map(|it| item(self.value(it))).collect(),
            Expression::Object(object) => {
                let pairs = object
                    .iter()
                    .map(|(key, value)| Ok((self.key(key)?.into(), item(self.value(value.expr()))?)));
                pairs.collect::<Outcome<Mapping>>().map(Value::from)
            }
            Expression::StringTemplate(template) => match template.as_single_element() {
                Some(Element::Interpolation(only)) => self.value(&only.expr),
                _ => self.template(template.iter()),
            },
            Expression::HeredocTemplate(heredoc) => self.template(heredoc.template.iter()),
            Expression::Parenthesis(inner) => self.value(inner.inner()),
            Expression::Variable(name) => {
                self.bound(name).map_or_else(|| Err(only_at_run(name)), |it| self.copy(&it))
            }
            Expression::Conditional(it) => {
                let holds = flag(&self.value(&it.cond_expr)?)?;
                self.value(if holds { &it.true_expr } else { &it.false_expr })
            }
            Expression::FuncCall(function) => self.function(function),
            Expression::Traversal(traversal) => self.traverse(traversal),
            Expression::UnaryOp(it) => match it.operator.value() {
                UnaryOperator::Neg => from_number(-number(&self.value(&it.expr)?)?),
                UnaryOperator::Not => Ok((!flag(&self.value(&it.expr)?)?).into()),
            },
            Expression::BinaryOp(it) => match (self.value(&it.lhs_expr)?, *it.operator.value()) {
                // `x != null && x.y` must not fail for its right side.
                (left @ Value::Bool(false), BinaryOperator::And)
                | (left @ Value::Bool(true), BinaryOperator::Or) => Ok(left),
                (left, operator) => operate(&left, operator, &self.value(&it.rhs_expr)?),
            },
            Expression::ForExpr(it) => self.repeat(it),
        }
    }

    fn key(&mut self, key: &'a ObjectKey) -> Outcome<String> {
        match key {
            ObjectKey::Ident(name) => self.literal(name),
            ObjectKey::Expression(key) => text(&self.value(key)?),
        }
    }

    fn template(&mut self, elements: impl Iterator<Item = &'a Element>) -> Outcome {
        let parts = elements.map(|element| match element {
            Element::Literal(text) => self.literal(text),
            Element::Interpolation(it) if !it.strip.strip_start() && !it.strip.strip_end() => {
                text(&self.value(&it.expr)?)
            }
            _ => Err(Fault::Unknown("its text holds a %{ or a ~, which is not worked out".to_owned())),
        });
        parts.collect::<Outcome<String>>().map(Value::from)
    }

    fn function(&mut self, function: &'a FuncCall) -> Outcome {
        let name = self.literal(&function.name.name)?;
        if function.name.is_namespaced() {
            return Err(only_at_run(&format!("the provider's function {name}")));
        }
        if name == "try" || name == "can" {
            let first = function
                .args
                .iter()
                .map(|it| self.value(it))
                .find(|it| !matches!(it, Err(Fault::Invalid(_))));
            return match first.transpose()? {
                first if name == "can" => Ok(first.is_some().into()),
                first => first.map_or_else(|| invalid("every argument of try fails"), Ok),
            };
        }
        let mut arguments =
            function.args.iter().map(|it| item(self.value(it))).collect::<Outcome<Vec<_>>>()?;
        if let Some(last) = arguments.pop_if(|_| function.args.expand_final()) {
            arguments.extend(members(last)?.into_iter().map(|(_, item)| item));
        }
        call(&name, arguments)
    }

    fn repeat(&mut self, it: &'a ForExpr) -> Outcome {
        if it.grouping {
            return Err(Fault::Unknown(
                "it comes from a for that groups, which is not worked out".to_owned(),
            ));
        }
        let (mut list, mut object) = (Vec::new(), Mapping::new());
        let key_name = it.intro.key_var.as_ref().map_or("", |name| name.as_str());
        for (key, value) in members(self.value(&it.intro.collection_expr)?)? {
            let add = |this: &mut Self| {
                if it.cond.as_ref().map_or(Ok(true), |cond| flag(&this.value(&cond.expr)?))? {
                    let value = item(this.value(&it.value_expr))?;
                    match &it.key_expr {
                        Some(key) => object.extend([(text(&this.value(key)?)?.into(), value)]),
                        None => list.push(value),
                    }
                }
                this.spend(0)
            };
            self.with(key_name, key, |this| this.with(&it.intro.value_var, value, add))?;
        }
        Ok(if it.key_expr.is_some() { object.into() } else { list.into() })
    }

    fn traverse(&mut self, traversal: &'a Traversal) -> Outcome {
        let mut steps = traversal.operators.iter();
        let root = match traversal.expr.as_variable() {
            Some(name) => match (self.bound(name), traversal.operators.first()) {
                (Some(value), _) => value,
                (None, first) => {
                    let second = text(&self.step(first.ok_or_else(|| only_at_run(name))?)?)?;
                    steps.next();
                    self.declared(self.literal(name)? + "." + &second)?
                }
            },
            None => self.value(&traversal.expr)?.into(),
        };
        let mut value = &*root;
        for step in steps {
            value = member(known(value)?, &self.step(step)?)?;
        }
        self.copy(value)
    }

    fn step(&mut self, step: &'a TraversalOperator) -> Outcome {
        match step {
            TraversalOperator::GetAttr(name) => self.literal(name).map(Value::from),
            TraversalOperator::Index(index) => self.value(index),
            TraversalOperator::LegacyIndex(index) => Ok((*index.value()).into()),
            _ => Err(Fault::Unknown("it comes from a splat, which is not worked out".to_owned())),
        }
    }

    fn declared(&mut self, address: String) -> Outcome<Rc<Value>> {
        if let Some(outcome) = self.worked_out.get(&address) {
            return outcome.clone();
        }
        self.worked_out.insert(address.clone(), Err(Fault::Unknown(format!("{address} refers to itself"))));
        let outer = std::mem::take(&mut self.bound);
        let outcome = match self.declaration(&address) {
            Ok(value) if is_deeper(&value, DEEPEST) => Err(too_deep()),
            Ok(value) => Ok(value.into()),
            // `try` does not catch what fails in another declaration.
            Err(Fault::Unknown(reason) | Fault::Invalid(reason)) => Err(Fault::Unknown(reason)),
        };
        self.bound = outer;
        self.worked_out.insert(address, outcome.clone());
        outcome
    }

    fn declaration(&mut self, address: &str) -> Outcome {
        if self.module.declared_twice.contains(address) {
            return invalid(format!("{address} is declared twice"));
        }
        let body = self.module.declared.get(address);
        self.spend(body.map_or(0, Body::len) * VALUE_BYTES)?;
        let given = |name: &str| argument(body?, name);
        match address.split_once('.').unwrap_or_default() {
            ("var" | "local", _) if body.is_none() => invalid(format!("the files do not declare {address}")),
            ("local", _) => given("value").map_or(Ok(Value::Null), |value| self.value(value)),
            ("var", name) => {
                let Some(default) = given("default") else {
                    return invalid(format!("the variable {name} has no default"));
                };
                self.defaults.insert(name.to_owned());
                let default = self.value(default)?;
                match given("type") {
                    Some(kind) => self.typed(default, kind),
                    None => Ok(default),
                }
            }
            ("aws_cloudwatch_metric_alarm" | "aws_cloudwatch_composite_alarm", _)
                if given("count").or(given("for_each")).is_none() =>
            {
                let name = self.value(given("alarm_name").ok_or_else(|| only_at_run(address))?)?;
                Ok(Mapping::from_iter(["alarm_name", "id"].map(|key| (key.into(), name.clone()))).into())
            }
            _ => Err(only_at_run(address)),
        }
    }

    /// Converts a variable's default to its type, which may hold more defaults: `optional(number, 90)`.
    fn typed(&mut self, value: Value, kind: &'a Expression) -> Outcome {
        self.deeper(|this| this.convert(value, kind))
    }

    fn convert(&mut self, value: Value, kind: &'a Expression) -> Outcome {
        let function = match kind {
            Expression::Variable(name) if ["number", "bool", "string"].contains(&name.as_str()) => {
                return call(&format!("to{}", name.as_str()), vec![value]);
            }
            Expression::FuncCall(function) => function,
            _ => return Ok(value),
        };
        let Some(inner) = function.args.get(0) else { return Ok(value) };
        match (function.name.name.as_str(), value, inner) {
            ("optional", Value::Null, _) => match function.args.get(1) {
                Some(default) => self.value(default).and_then(|default| self.typed(default, inner)),
                None => Ok(Value::Null),
            },
            ("optional", value, _) => self.typed(value, inner),
            ("object", Value::Mapping(mut given), Expression::Object(fields)) => {
                let fields = fields.iter().map(|(key, kind)| {
                    let key = self.key(key)?;
                    let value = self.typed(given.remove(&key).unwrap_or_default(), kind.expr())?;
                    Ok((key.into(), value))
                });
                fields.collect::<Outcome<Mapping>>().map(Value::from)
            }
            ("map", Value::Mapping(map), _) => {
                let pairs = map.into_iter().map(|(key, value)| Ok((key, self.typed(value, inner)?)));
                pairs.collect::<Outcome<Mapping>>().map(Value::from)
            }
            (name @ ("list" | "set"), Value::Sequence(items), _) => {
                let items = items.into_iter().map(|item| self.typed(item, inner)).collect::<Outcome>()?;
                call(&format!("to{name}"), vec![items])
            }
            (_, value, _) => Ok(value),
        }
    }

    fn bound(&self, name: &str) -> Option<Rc<Value>> {
        self.bound.iter().rev().find(|(bound, _)| *bound == name).map(|(_, value)| value.clone())
    }

    fn literal(&self, text: &str) -> Outcome<String> {
        self.spend(VALUE_BYTES + text.len()).map(|()| text.to_owned())
    }

    fn copy(&self, value: &Value) -> Outcome {
        self.budget.copy(value).map_err(Fault::Unknown)
    }

    fn spend(&self, bytes: usize) -> Outcome<()> {
        self.budget.spend(bytes).map_err(Fault::Unknown)
    }
}

/// What `each` or a dynamic block's iterator holds.
pub(super) fn each((key, value): (Value, Value)) -> Value {
    Mapping::from_iter([("key".into(), key), ("value".into(), value)]).into()
}

fn only_at_run(what: &str) -> Fault {
    Fault::Unknown(format!("it comes from {what}, which is known only when the tool runs"))
}

fn too_deep() -> Fault {
    Fault::Unknown(format!("its references go more than {DEEPEST} levels deep"))
}
