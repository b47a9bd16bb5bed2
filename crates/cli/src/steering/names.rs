//! Reading the names that commands take.

use changeover_core::InstanceId;
use changeover_core::set::set_name;

/// A group's name keeps its case, since Auto Scaling tells `web` from `Web`.
pub fn group(text: &str) -> Result<String, String> {
    let name = text.trim();
    match name.split_once(':') {
        Some((kind, members)) if kind.eq_ignore_ascii_case("set") => set(members),
        Some(("arn", rest)) => match rest.split_once(":autoScalingGroupName/") {
            Some((_, name)) => group(name),
            None => Err("that is not the ARN of an Auto Scaling group".into()),
        },
        _ if name.is_empty() => Err("the name is empty".into()),
        _ => Ok(name.to_owned()),
    }
}

/// The value of the `changeover:set` tag, with or without `set:` before it.
pub fn set(text: &str) -> Result<String, String> {
    let name = set_name(&text.to_lowercase());
    if name == set_name("") { Err("the set's name is empty".into()) } else { Ok(name) }
}

pub fn instance(text: &str) -> Result<InstanceId, String> {
    let id = text.trim().to_lowercase();
    match id.strip_prefix("i-") {
        Some(digits) if !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit()) => {
            Ok(InstanceId(id))
        }
        _ => Err(format!("{text:?} is not an instance id, such as i-0123456789abcdef0")),
    }
}

pub fn instance_type(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase();
    if name.contains('.') { Ok(name) } else { Err("write an instance type such as m7i.large".into()) }
}
