//! Turns other tools' rolling settings into changeover tags.
//!
//! [`import`] reads a CloudFormation or Heat template, an Ansible playbook or the preferences of an
//! instance refresh. What it cannot carry over, it names: it never guesses a value.

mod ansible;
mod cloudformation;
mod document;
mod heat;
mod reader;
mod refresh;
mod report;
mod resolve;
mod template;

use std::io::Read;

pub use report::{Group, Import, Remark, Tag};

/// A CloudFormation template holds at most 1 MB, which is twice that in UTF-16.
const LARGEST_MIB: u64 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error("it is larger than {LARGEST_MIB} MiB. Import only the part that describes the group")]
    TooLarge,
    #[error("it is not valid JSON: {0}")]
    Json(String),
    #[error("it is not valid YAML: {0}")]
    Yaml(String),
    #[error(
        "it holds no rolling settings. Give a CloudFormation or Heat template with a group, an Ansible file \
         with an ec2_asg or autoscaling_group task, or the preferences of an instance refresh. Nested stacks, \
         roles and included files are not followed: import each by itself"
    )]
    NoGroup,
}

/// Finds every group in a JSON or YAML file, and the tags that equal its settings.
pub fn import(file: impl Read) -> Result<Import, Error> {
    let limit = LARGEST_MIB << 20;
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(Error::TooLarge);
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let groups: Vec<Group> = document::parse(&text)?
        .iter()
        .flat_map(|document| [ansible::groups, refresh::groups, template::groups].map(|find| find(document)))
        .flatten()
        .collect();
    if groups.is_empty() { Err(Error::NoGroup) } else { Ok(Import { groups }) }
}
