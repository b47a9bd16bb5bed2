//! Every group of the region, a line each, in the order of their waves.

use changeover_core::status::Phase;
use changeover_core::text::some_of;
use changeover_core::waves::Order;
use changeover_core::{Group, Lifecycle};
use changeover_engine::status::{Records, Subject};
use changeover_engine::{Engine, Error, Result, members};
use futures_util::{StreamExt, stream};
use jiff::SignedDuration;
use serde::Serialize;

use crate::screen::{Page, Show, badge, brief, printable};

#[derive(Serialize)]
pub struct Overview {
    groups: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    group: String,
    /// From 1. None if it names no group in `after`, and none names it.
    wave: Option<u32>,
    after: Vec<String>,
    soak_seconds: i64,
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
        let all = engine.groups().await?;
        let order = Order::of(&all);
        let waves = order.waves();
        let lines = all.into_iter().map(|group| {
            let (subject, wave) =
                (records.subject(group.clone(), false), waves.get(group.name.as_str()).copied());
            Box::pin(line(engine, group, wave, subject))
        });
        let mut groups: Vec<Line> = stream::iter(lines).buffered(4).collect().await;
        groups.sort_by_key(|line| {
            (line.wave.unwrap_or(u32::MAX), line.phase == Phase::Unmanaged, line.group.clone())
        });
        Ok(Overview { groups })
    }
}

async fn line(engine: &Engine, group: Group, wave: Option<u32>, subject: Result<Subject>) -> Line {
    let (active, policy) = (subject.as_ref().ok().and_then(Subject::active), group.policy());
    let line = Line {
        group: group.name.clone(),
        wave,
        after: policy.after.clone(),
        soak_seconds: policy.soak.as_secs(),
        phase: Phase::Unmanaged,
        instances: group.members.iter().filter(|member| member.lifecycle != Lifecycle::Gone).count(),
        outdated: None,
        sentence: active.map(|active| active.status.clone()),
    };
    if !policy.is_managed() && active.is_none() {
        return line;
    }
    let read = async {
        let status = subject?.status(engine).await?;
        Result::Ok((members::count_outdated(&engine.aws, &group, &status.target).await?, status))
    };
    match read.await {
        Ok((outdated, status)) => {
            let trouble = || status.troubles.first().map(|it| it.what.clone()).or(policy.problems_text(" "));
            let sentence = line.sentence.or_else(trouble).or(status.freeze.as_ref().map(ToString::to_string));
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
            let soak = (line.soak_seconds > 0)
                .then(|| format!(" + {}", brief(SignedDuration::from_secs(line.soak_seconds))));
            vec![
                line.wave.map(|wave| wave.to_string()).unwrap_or_default(),
                printable(&line.group),
                printable(&(some_of(&line.after, 2) + &soak.unwrap_or_default())),
                badge(line.phase),
                line.instances.to_string(),
                line.outdated.map(|count| count.to_string()).unwrap_or_default(),
                printable(line.sentence.as_deref().unwrap_or_default()),
            ]
        };
        let mut headings = Page::headings(&["WAVE", "GROUP", "AFTER", "STATUS", "SIZE", "OUTDATED"]);
        if self.groups.iter().all(|line| line.after.is_empty()) {
            // A column with nothing in it is left out.
            (headings[0], headings[2]) = Default::default();
        }
        page.table("", &[headings].into_iter().chain(self.groups.iter().map(row)).collect::<Vec<_>>());
    }
}
