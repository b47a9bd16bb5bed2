//! Every group of the region, a line each.

use changeover_core::Lifecycle;
use changeover_core::status::Phase;
use changeover_engine::status::Subject;
use changeover_engine::{Engine, Error, Result, members};
use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::screen::{Page, Show, badge, printable};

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
    pub async fn read(engine: &Engine) -> Result<Overview> {
        let (mut seen, mut latest) = (engine.store.get_all("").await?, engine.store.get_all("").await?);
        let lines = engine.aws.groups().await?.into_iter().map(|group| {
            let (last_seen, latest) = (seen.remove(&group.name), latest.remove(&group.name));
            Box::pin(line(engine, Subject { group, last_seen, latest }))
        });
        let mut groups: Vec<Line> = stream::iter(lines).buffered(4).collect().await;
        groups.sort_by_key(|line| (line.phase == Phase::Unmanaged, line.group.clone()));
        Ok(Overview { groups })
    }
}

async fn line(engine: &Engine, subject: Subject) -> Line {
    let (group, active) = (&subject.group, subject.active());
    let line = Line {
        group: group.name.clone(),
        phase: Phase::Unmanaged,
        instances: group.members.iter().filter(|member| member.lifecycle != Lifecycle::Gone).count(),
        outdated: None,
        sentence: active.map(|active| active.status.clone()),
    };
    if !group.policy().is_managed() && active.is_none() {
        return line;
    }
    let read = async {
        let status = subject.status(engine).await?;
        Result::Ok((status.phase, members::count_outdated(&engine.aws, group, &status.target).await?))
    };
    match read.await {
        Ok((phase, outdated)) => Line { phase, outdated: Some(outdated), ..line },
        Err(error) => Line { phase: Phase::Blocked, sentence: Some(Error::to_string(&error)), ..line },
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
                badge(line.phase),
                line.instances.to_string(),
                line.outdated.map(|count| count.to_string()).unwrap_or_default(),
                printable(line.sentence.as_deref().unwrap_or_default()),
            ]
        };
        let headings = Page::headings(&["GROUP", "STATUS", "SIZE", "OUTDATED"]);
        page.table("", &[headings].into_iter().chain(self.groups.iter().map(row)).collect::<Vec<_>>());
    }
}
