//! What the files of a module declare, by address.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::Ident;
use hcl_edit::expr::Expression;
use hcl_edit::structure::{Attribute, Block, Body, Structure};

pub(super) const SETTINGS: [&str; 2] = ["instance_refresh", "instance_maintenance_policy"];

#[derive(Default)]
pub(crate) struct Module {
    /// Such as `var.size`, `local.size`, `module.web` and `aws_autoscaling_group.web`. A local is held as a
    /// body with a `value`, and settings that were cut from their resource have the empty address.
    pub(super) declared: BTreeMap<String, Body>,
    pub(super) declared_twice: BTreeSet<String>,
    /// The addresses among which to look for groups, in the order of the files.
    pub(super) wanted: Vec<String>,
    /// Why files were left out.
    pub(super) skipped: Vec<String>,
    /// What the one file that was asked for declares.
    own: Option<BTreeSet<String>>,
}

impl Module {
    pub(super) fn of(file: Body) -> Self {
        let mut module = Self::default();
        module.add(file);
        module
    }

    pub(super) fn add(&mut self, file: Body) {
        for (address, body) in declarations(file) {
            if !self.declared.contains_key(&address) {
                self.wanted.extend(self.own.is_none().then(|| address.clone()));
                self.declared.insert(address, body);
            } else if !self.own.as_ref().is_some_and(|own| own.contains(&address)) {
                self.declared_twice.insert(address);
            }
        }
    }

    /// Files that are added from now on only fill in what is missing.
    pub(super) fn close(&mut self) {
        self.own = Some(self.declared.keys().cloned().collect());
    }

    /// An override file replaces arguments one by one, and all nested blocks of a kind together.
    pub(super) fn overrule(&mut self, file: Body) {
        for (address, body) in declarations(file) {
            if let Some(base) = self.declared.get_mut(&address) {
                let replaced: BTreeSet<&str> = body.iter().map(name).collect();
                let kept: Vec<_> =
                    std::mem::take(base).into_iter().filter(|it| !replaced.contains(name(it))).collect();
                *base = kept.into_iter().chain(body).collect();
            }
        }
    }
}

/// An argument's name, or the kind of block that is written or generated.
pub(super) fn name(structure: &Structure) -> &str {
    match structure {
        Structure::Attribute(attribute) => attribute.key.as_str(),
        Structure::Block(block) => match block.labels.first() {
            Some(kind) if block.has_ident("dynamic") => kind.as_str(),
            _ => block.ident.as_str(),
        },
    }
}

pub(super) fn argument<'a>(body: &'a Body, name: &str) -> Option<&'a Expression> {
    body.get_attribute(name).map(|attribute| &attribute.value)
}

fn declarations(file: Body) -> Vec<(String, Body)> {
    let mut all = Vec::new();
    let mut loose = Body::new();
    for structure in file {
        let is_loose = SETTINGS.contains(&name(&structure));
        match structure {
            Structure::Block(block) if !is_loose => all.extend(declared_by(block)),
            other => loose.push(other),
        }
    }
    all.extend((!loose.is_empty()).then(|| (String::new(), loose)));
    all
}

fn declared_by(block: Block) -> Vec<(String, Body)> {
    let address = match (block.ident.as_str(), block.labels.as_slice()) {
        ("resource", [kind, name]) => format!("{}.{}", kind.as_str(), name.as_str()),
        ("variable", [name]) => format!("var.{}", name.as_str()),
        ("module", [name]) => format!("module.{}", name.as_str()),
        ("locals", []) => {
            let local = |it: Attribute| {
                (
                    format!("local.{}", it.key.as_str()),
                    Body::from_iter([Attribute::new(Ident::new("value"), it.value)]),
                )
            };
            return block.body.into_attributes().map(local).collect();
        }
        _ => return Vec::new(),
    };
    vec![(address, block.body)]
}
