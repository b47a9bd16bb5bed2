//! Turns other tools' rolling settings into changeover tags.
//!
//! It reads CloudFormation and Heat templates, Terraform and OpenTofu files, Ansible playbooks and the
//! preferences of an instance refresh. What it cannot carry over, it names: it never guesses a value.

mod ansible;
mod budget;
mod cloudformation;
mod document;
mod error;
mod file;
mod heat;
mod launch;
mod reader;
mod refresh;
mod report;
mod resolve;
mod template;
mod terraform;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use budget::Budget;
pub use error::Error;
pub use report::{Group, Import, Remark, Tag};

/// Finds every group in a JSON, YAML or HCL file, and the tags that equal its settings.
pub fn import(file: impl Read) -> Result<Import, Error> {
    let (text, budget) = (file::read(file)?, Budget::default());
    if let Some(module) = terraform::from_text(&text)? {
        return finish(terraform::groups(&module, &budget), &budget);
    }
    let mut groups = Vec::new();
    for document in file::documents(&text)? {
        let found = [ansible::groups, refresh::groups, template::groups].map(|find| find(&document, &budget));
        // Heat has a `resource` too.
        if found.iter().all(Vec::is_empty)
            && let Some(module) = terraform::from_json(&document)?
        {
            groups.extend(terraform::groups(&module, &budget));
        }
        groups.extend(found.into_iter().flatten());
    }
    finish(groups, &budget)
}

/// As [`import`], but a Terraform file is read with the files beside it, and a directory as a Terraform module.
pub fn import_path(path: &Path) -> Result<Import, Error> {
    if !terraform::is_terraform(path) {
        return import(File::open(path)?);
    }
    let budget = Budget::default();
    finish(terraform::groups(&terraform::from_path(path)?, &budget), &budget)
}

fn finish(groups: Vec<Group>, budget: &Budget) -> Result<Import, Error> {
    budget.check()?;
    if groups.is_empty() { Err(Error::NoGroup) } else { Ok(Import { groups }) }
}
