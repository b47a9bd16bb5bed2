//! The values with which a template is deployed.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{items, text};
use crate::api::vpc;

/// Each declared parameter's value: what is `given`, or else its default. The probe and sets are switched on.
pub fn values(declared: &Value, given: &BTreeMap<String, Value>) -> Result<BTreeMap<String, Value>, String> {
    let declared: BTreeMap<&String, &Value> = declared.as_object().into_iter().flatten().collect();
    let default = |name: &str, parameter: &Value| match name {
        "AllowSets" => "true".to_owned(),
        "ProbeVpc" => vpc(1),
        "ProbeSubnets" => "subnet-simulated".to_owned(),
        _ => text(&parameter["Default"]),
    };
    let mut texts: BTreeMap<&String, String> =
        declared.iter().map(|(name, it)| (*name, default(name, it))).collect();
    for (key, value) in given {
        let Some((name, parameter)) = declared.iter().find(|(name, _)| name.eq_ignore_ascii_case(key.trim()))
        else {
            let nearest = declared.keys().min_by_key(|name| strsim::levenshtein(name, key));
            let hint = nearest.map(|nearest| format!("; the nearest is `{nearest}`")).unwrap_or_default();
            return Err(format!("there is no parameter `{key}`{hint}"));
        };
        let value = items(value).iter().map(text).collect::<Vec<_>>().join(",").trim().to_owned();
        let allowed: Vec<String> = items(&parameter["AllowedValues"]).iter().map(text).collect();
        let value = match allowed.iter().find(|it| it.eq_ignore_ascii_case(&value)) {
            None if !allowed.is_empty() => return Err(format!("{name} is one of {}", allowed.join(", "))),
            spelt => spelt.cloned().unwrap_or(value),
        };
        texts.insert(name, value);
    }
    let typed = |(name, value): (&String, String)| match text(&declared[name]["Type"]).contains("List") {
        true => (name.clone(), value.split(',').map(str::trim).collect()),
        false => (name.clone(), value.into()),
    };
    Ok(texts.into_iter().map(typed).collect())
}
