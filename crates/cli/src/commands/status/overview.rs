//! Every group of the region, a line each.

use changeover_core::status::Phase;
use changeover_core::{Group, Lifecycle};
use changeover_engine::status::{Records, Subject};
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
    /// What a rollout in progress is doing, what ails the group, or why it could not be judged.
    sentence: Option<String>,
}

impl Overview {
    pub async fn read(engine: &Engine) -> Result<Overview> {
        let mut records = Records::read(engine).await?;
        let lines = engine.groups().await?.into_iter().map(|group| {
            let subject = records.subject(group.clone(), false);
            Box::pin(line(engine, group, subject))
        });
        let mut groups: Vec<Line> = stream::iter(lines).buffered(4).collect().await;
        groups.sort_by_key(|line| (line.phase == Phase::Unmanaged, line.group.clone()));
        Ok(Overview { groups })
    }
}

async fn line(engine: &Engine, group: Group, subject: Result<Subject>) -> Line {
    let active = subject.as_ref().ok().and_then(Subject::active);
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
        let status = subject?.status(engine).await?;
        Result::Ok((members::count_outdated(&engine.aws, &group, &status.target).await?, status))
    };
    match read.await {
        Ok((outdated, status)) => {
            let sentence = line.sentence.or(status.troubles.into_iter().next().map(|it| it.what));
            Line { phase: status.phase, outdated: Some(outdated), sentence, ..line }
        }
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
