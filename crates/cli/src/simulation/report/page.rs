//! What a report says. The template escapes all of it, and the page runs no script.

use std::fs;
use std::path::Path;

use anyhow::Context;
use askama::Template;

use super::chart::{Chart, Lanes, Mark};

#[derive(Template)]
#[template(path = "report.html")]
pub struct Page {
    pub title: String,
    pub lead: String,
    pub(super) chapters: Vec<Chapter>,
    pub notes: Vec<Notes>,
}

pub struct Notes {
    pub title: &'static str,
    pub items: Vec<String>,
}

/// One stretch of time.
#[derive(Default)]
pub(super) struct Chapter {
    pub heading: Option<String>,
    pub verdicts: Vec<Verdict>,
    pub figures: Vec<Figure>,
    pub ticks: Vec<Mark>,
    pub groups: Vec<GroupCharts>,
    pub services: Vec<ServiceChart>,
    /// A time and what happened at it.
    pub story: Vec<(String, String)>,
}

pub(super) struct Verdict {
    pub tone: Tone,
    pub label: String,
    pub text: String,
}

impl Verdict {
    /// `outcome` is spelt as in a scenario's result.
    pub fn of_rollout(outcome: &str, text: String) -> Verdict {
        let tone = match outcome {
            "succeeded" => Tone::Good,
            "running" | "aborted" => Tone::Wary,
            _ => Tone::Bad,
        };
        Verdict { tone, label: outcome.replace('-', " "), text }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Plain,
    Good,
    Wary,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Tone::Plain => "plain",
            Tone::Good => "good",
            Tone::Wary => "wary",
            Tone::Bad => "bad",
        }
    }

    /// This tone if `holds`, and otherwise a plain one.
    pub fn when(self, holds: bool) -> Tone {
        if holds { self } else { Tone::Plain }
    }
}

pub(super) struct Figure {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
    pub tone: Tone,
}

impl Figure {
    pub fn new(label: &'static str, value: impl ToString, detail: impl Into<String>) -> Figure {
        Figure { label, value: value.to_string(), detail: detail.into(), tone: Tone::Plain }
    }
}

pub(super) struct GroupCharts {
    pub name: String,
    pub capacity: Option<Capacity>,
    pub lanes: Lanes,
}

pub(super) struct Capacity {
    pub chart: Chart,
    /// What the chart's main line counts.
    pub counted: &'static str,
    pub unit: &'static str,
}

pub(super) struct ServiceChart {
    pub name: String,
    pub detail: String,
    pub tone: Tone,
    pub chart: Chart,
}

impl Page {
    pub fn write(&self, path: &Path) -> anyhow::Result<()> {
        fs::write(path, self.render()?).with_context(|| format!("cannot write {}", path.display()))
    }
}
