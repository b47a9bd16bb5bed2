//! Every group of the region, a line each.

use std::collections::BTreeMap;

use changeover_core::rollout::Rollout;
use changeover_engine::aws::groups::Group;
use changeover_engine::{Engine, Result};
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Phase;
use crate::screen::{Page, Show, printable};
use crate::survey::obstacles::is_managed;

#[derive(Serialize)]
pub struct Overview {
    groups: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    group: String,
    phase: Phase,
    instances: usize,
    /// None where it was not looked up, or could not be.
    outdated: Option<usize>,
    /// What a rollout in progress is doing, or why the group could not be judged.
    sentence: Option<String>,
}

impl Overview {
    pub async fn take(engine: &Engine) -> Result<Overview> {
        let records = engine.load_all::<Rollout>("").await?.into_iter();
        let latest: BTreeMap<String, Rollout> =
            records.filter_map(|slot| Some((slot.name, slot.value?))).collect();
        let groups = engine.groups().await?;
        let lines = groups.iter().map(|group| Box::pin(line(engine, group, latest.get(&group.name))));
        let mut groups: Vec<Line> = stream::iter(lines).buffered(4).collect().await;
        groups.sort_by_key(|line| (line.phase == Phase::Unmanaged, line.group.clone()));
        Ok(Overview { groups })
    }
}

async fn line(engine: &Engine, group: &Group, latest: Option<&Rollout>) -> Line {
    let active = latest.filter(|latest| latest.is_active());
    let line = Line {
        group: group.name.clone(),
        phase: Phase::Unmanaged,
        instances: group.members.iter().filter(|member| !member.is_gone()).count(),
        outdated: None,
        sentence: active.map(|active| active.status.clone()),
    };
    if !is_managed(group) && active.is_none() {
        return line;
    }
    let judged: Result<_> = async {
        let target = engine.target(group).await?;
        let outdated = engine.outdated(group, &target).await?.len();
        Ok((latest.is_some_and(|latest| latest.target.as_ref() == Some(&target)), outdated))
    }
    .await;
    match judged {
        Ok((on_target, count)) => {
            Line { phase: Phase::of_group(latest, on_target, count), outdated: Some(count), ..line }
        }
        Err(error) => Line { phase: Phase::Blocked, sentence: Some(error.to_string()), ..line },
    }
}

impl Show for Overview {
    fn show(&self, page: &mut Page) {
        if self.groups.is_empty() {
            return page.text("This region has no Auto Scaling group.");
        }
        let row = |line: &Line| {
            vec![
                printable(&line.group),
                line.phase.badge(),
                line.instances.to_string(),
                line.outdated.map(|count| count.to_string()).unwrap_or_default(),
                printable(line.sentence.as_deref().unwrap_or_default()),
            ]
        };
        let headings = Page::headings(&["GROUP", "STATUS", "SIZE", "OUTDATED"]);
        page.table("", &[headings].into_iter().chain(self.groups.iter().map(row)).collect::<Vec<_>>());
    }
}
