//! Finds and parses the files of a module.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hcl_edit::structure::Body;
use serde_norway::Value;

use super::declarations::Module;
use super::json;
use super::size::Marks;
use crate::error::Error;
use crate::file;

const ENDINGS: [&str; 4] = [".tf", ".tofu", ".tf.json", ".tofu.json"];
/// A line that starts so marks a text as HCL, even if it does not parse.
const OPENINGS: [&str; 5] = ["resource \"", "module \"", "variable \"", "locals {", "instance_refresh {"];

pub(crate) fn is_terraform(path: &Path) -> bool {
    path.is_dir() || split(path).is_some()
}

/// Text that came with no file name, if it is HCL.
pub(crate) fn from_text(text: &str) -> Result<Option<Module>, Error> {
    let opens = |line: &str| OPENINGS.iter().any(|opening| line.starts_with(opening));
    match parse(text, &mut Marks::default()) {
        Ok(body) => Ok(Some(Module::of(body))),
        Err(error) if text.lines().any(opens) => Err(error),
        Err(_) => Ok(None),
    }
}

pub(crate) fn from_json(document: &Value) -> Result<Option<Module>, Error> {
    let has_groups = document.get("resource").or(document.get("module")).is_some();
    has_groups.then(|| convert(document, &mut Marks::default()).map(Module::of)).transpose()
}

/// Every group of a directory, or those of one file with what the files beside it declare.
pub(crate) fn from_path(path: &Path) -> Result<Module, Error> {
    let (mut module, mut marks) = (Module::default(), Marks::default());
    if path.is_dir() {
        for file in files_in(path)? {
            let body = load(&file, &mut marks).map_err(|error| Error::InFile(name(&file), error.into()))?;
            if is_override(&file) { module.overrule(body) } else { module.add(body) }
        }
        return Ok(module);
    }
    module.add(load(path, &mut marks)?);
    module.close();
    let directory = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    for file in files_in(directory)?.iter().filter(|file| file.file_name() != path.file_name()) {
        match load(file, &mut marks) {
            Ok(body) if is_override(file) => module.overrule(body),
            Ok(body) => module.add(body),
            // The file that was asked for may need nothing from it.
            Err(error) => module.skipped.push(format!("{} was not read: {error}.", name(file))),
        }
    }
    Ok(module)
}

/// In the order in which Terraform loads them.
fn files_in(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, Error>>()?;
    files.retain(|file| {
        split(file).is_some_and(|(stem, ending)| {
            // OpenTofu reads `main.tofu` in place of `main.tf`.
            let twin = file.with_file_name(format!("{stem}{}", ending.replace(".tf", ".tofu")));
            !stem.starts_with('.') && file.is_file() && (twin == *file || !twin.is_file())
        })
    });
    files.sort_by_key(|file| (is_override(file), file.clone()));
    Ok(files)
}

fn load(path: &Path, marks: &mut Marks) -> Result<Body, Error> {
    let text = file::read(File::open(path)?)?;
    if name(path).ends_with(".json") { convert(&file::json(&text)?, marks) } else { parse(&text, marks) }
}

fn convert(document: &Value, marks: &mut Marks) -> Result<Body, Error> {
    marks.add_json(document).map(|()| json::body(document))
}

fn parse(text: &str, marks: &mut Marks) -> Result<Body, Error> {
    marks.add_text(text)?;
    hcl_edit::parser::parse_body(text).map_err(|error| {
        let at = error.location();
        Error::Hcl(format!("{} at line {}, column {}", error.message(), at.line(), at.column()))
    })
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn split(path: &Path) -> Option<(&str, &str)> {
    let name = path.file_name()?.to_str()?;
    ENDINGS.into_iter().find_map(|ending| Some((name.strip_suffix(ending)?, ending)))
}

fn is_override(path: &Path) -> bool {
    split(path).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
}
