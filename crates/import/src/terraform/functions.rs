//! Terraform's operators, and the functions with which settings are commonly put together.

use hcl_edit::expr::BinaryOperator;
use serde_norway::{Mapping, Value};

use super::value::{
    Fault, Outcome, flag, from_number, invalid, known, member, members, number, set, text, wholly_known,
};

pub(super) fn operate(left: &Value, operator: BinaryOperator, right: &Value) -> Outcome {
    use BinaryOperator::*;
    match operator {
        Eq => Ok(equal(left, right)?.into()),
        NotEq => Ok((!equal(left, right)?).into()),
        And => Ok((flag(left)? && flag(right)?).into()),
        Or => Ok((flag(left)? || flag(right)?).into()),
        Less => Ok((number(left)? < number(right)?).into()),
        LessEq => Ok((number(left)? <= number(right)?).into()),
        Greater => Ok((number(left)? > number(right)?).into()),
        GreaterEq => Ok((number(left)? >= number(right)?).into()),
        Plus => from_number(number(left)? + number(right)?),
        Minus => from_number(number(left)? - number(right)?),
        Mul => from_number(number(left)? * number(right)?),
        Div => from_number(number(left)? / number(right)?),
        Mod => from_number(number(left)? % number(right)?),
    }
}

/// An object is not null, whatever is unknown inside it.
fn equal(left: &Value, right: &Value) -> Outcome<bool> {
    let check = if left.is_null() || right.is_null() { known } else { wholly_known };
    Ok(check(left)? == check(right)?)
}

pub(super) fn call(name: &str, mut arguments: Vec<Value>) -> Outcome {
    let numbers = |all: &[Value]| all.iter().map(number).collect::<Outcome<Vec<_>>>();
    match (name, arguments.as_mut_slice()) {
        ("tonumber" | "tostring" | "tobool" | "tolist" | "tomap" | "toset", [Value::Null]) => Ok(Value::Null),
        ("tonumber", [value]) => from_number(number(value)?),
        ("tostring", [value]) => Ok(text(value)?.into()),
        ("tobool", [value]) => Ok(flag(value)?.into()),
        ("tomap", [value]) => Ok(std::mem::take(value)),
        ("toset", [value]) => set(std::mem::take(value)),
        ("floor", [value]) => from_number(number(value)?.floor()),
        ("ceil", [value]) => from_number(number(value)?.ceil()),
        ("min", all) => from_number(numbers(all)?.into_iter().fold(f64::INFINITY, f64::min)),
        ("max", all) => from_number(numbers(all)?.into_iter().fold(f64::NEG_INFINITY, f64::max)),
        ("length", [Value::String(text)]) => Ok(text.chars().count().into()),
        ("length", [value]) => Ok(members(std::mem::take(value))?.len().into()),
        ("keys", [map]) => Ok(members(std::mem::take(map))?.into_iter().map(|(key, _)| key).collect()),
        ("contains", [list, item]) => {
            let item = wholly_known(item)?;
            Ok(wholly_known(list)?.as_sequence().is_some_and(|list| list.contains(item)).into())
        }
        ("lookup", [map, key, default @ ..]) => match (member(map, key), default) {
            (Err(Fault::Invalid(_)), [default]) => Ok(std::mem::take(default)),
            (found, _) => found.cloned(),
        },
        ("coalesce", all) => {
            let first = all.iter_mut().find(|value| !value.is_null() && **value != "");
            first.map_or_else(|| invalid("every argument of coalesce is empty"), |it| Ok(std::mem::take(it)))
        }
        ("merge", _) => Ok(Mapping::from_iter(joined(arguments)?).into()),
        ("concat" | "tolist" | "values", _) => {
            Ok(joined(arguments)?.into_iter().map(|(_, item)| item).collect())
        }
        _ => Err(Fault::Unknown(format!("it comes from the function {name}, which is not worked out"))),
    }
}

fn joined(collections: Vec<Value>) -> Outcome<Vec<(Value, Value)>> {
    let each = collections.into_iter().filter(|collection| !collection.is_null()).map(members);
    Ok(each.collect::<Outcome<Vec<_>>>()?.into_iter().flatten().collect())
}
