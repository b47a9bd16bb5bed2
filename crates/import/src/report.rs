//! What an import found, and how it is printed.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Import {
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Group {
    /// The group's name, or that of its resource in a template. A fragment has none.
    pub name: Option<String>,
    /// The tool whose settings these were.
    pub source: &'static str,
    pub tags: Vec<Tag>,
    /// Settings that no tag expresses.
    pub no_equal: Vec<Remark>,
    /// Settings whose value is bad, or is not settled by the file. Their tags are left out.
    pub unread: Vec<Remark>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remark {
    pub setting: String,
    pub reason: String,
}

impl Import {
    /// Whether every value could be read. If not, tags may be missing.
    pub fn is_complete(&self) -> bool {
        self.groups.iter().all(|group| group.unread.is_empty())
    }
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<String> = self.groups.iter().map(Group::to_string).collect();
        f.write_str(&groups.join("\n"))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        line(f, &format!("{} ({})", self.name.as_deref().unwrap_or("The group"), self.source))?;
        for Tag { key, value } in &self.tags {
            line(f, &format!("  {key}={value}"))?;
        }
        let remarks = |all: &[Remark]| all.iter().map(Remark::to_string).collect();
        for (heading, items) in [
            ("Could not be read", remarks(&self.unread)),
            ("No equal", remarks(&self.no_equal)),
            ("Notes", self.notes.clone()),
        ] {
            if !items.is_empty() {
                writeln!(f, "  {heading}:")?;
            }
            for item in items {
                line(f, &format!("    {item}"))?;
            }
        }
        Ok(())
    }
}

/// A name from the file must not start a line of its own, where it could pass for a tag.
fn line(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    writeln!(f, "{}", text.replace(char::is_control, " "))
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stop = if self.reason.ends_with('?') { "" } else { "." };
        write!(f, "{}: {}{stop}", self.setting, self.reason)
    }
}
