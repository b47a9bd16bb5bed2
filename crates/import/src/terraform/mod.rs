//! Terraform and OpenTofu.

mod declarations;
mod evaluate;
mod files;
mod functions;
mod group;
mod json;
mod size;
mod value;

pub(crate) use files::{from_json, from_path, from_text, is_terraform};
pub(crate) use group::groups;
