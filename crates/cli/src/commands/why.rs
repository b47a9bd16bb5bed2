//! `changeover why`: what is being waited for, since when, until when, and what to do.

use std::process::ExitCode;

use anyhow::bail;
use changeover_core::drain::Drain;
use changeover_core::planner::{State, queue};
use changeover_core::rollout::{Role, Wait};
use changeover_core::set::set_name;
use changeover_core::status::deadline;
use changeover_core::text::argument;
use changeover_core::{Group, InstanceId};
use changeover_engine::rollout::Preview;
use changeover_engine::status::Subject;
use changeover_engine::{Engine, drain};
use console::style;
use jiff::Timestamp;
use serde::Serialize;

use crate::screen::{Format, Page, Show, moment, printable};
use crate::steering::names;

/// Explaining a drain takes several calls, so only the oldest are explained.
const MOST_DRAINS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// A group's name, or an instance id
    #[arg(value_name = "GROUP|INSTANCE", value_parser = names::group)]
    subject: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Answers {
    now: Timestamp,
    answers: Vec<Answer>,
}

#[derive(Default, Serialize)]
struct Answer {
    subject: String,
    what: String,
    /// The typed reason, where a rollout is waiting.
    wait: Option<Wait>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// What happens at `until`.
    then: Option<&'static str>,
    advice: Option<String>,
}

pub async fn run(args: Args, engine: &Engine) -> anyhow::Result<ExitCode> {
    let answers = match names::instance(&args.subject) {
        Ok(instance) => about_instance(engine, &instance).await?,
        Err(_) => about_group(engine, &args.subject).await?,
    };
    args.format.print(&answers)?;
    Ok(ExitCode::SUCCESS)
}

async fn about_group(engine: &Engine, name: &str) -> anyhow::Result<Answers> {
    let mut subject = Subject::read(engine, name).await?;
    let mut answers = vec![about_status(engine, &mut subject).await?];
    let drains = engine.store.load_each::<Drain>("").await?.into_iter();
    let drains =
        drains.filter(|(id, stored)| stored.is_ok() || subject.group.has_member(&id.as_str().into()));
    let drains = drains.filter_map(|(_, stored)| stored.map(|it| it.value).transpose());
    let mut drains: Vec<Drain> = drains.collect::<Result<_, _>>()?;
    drains.retain(|drain| drain.group == name && drain.is_under_way());
    drains.sort_by_key(|drain| (drain.hold.is_none(), drain.began));
    for drain in drains.iter().take(MOST_DRAINS) {
        answers.push(about_drain(engine, &subject.group, drain).await);
    }
    if drains.len() > MOST_DRAINS {
        let what = format!("{} more are draining.", drains.len() - MOST_DRAINS);
        let advice = Some(format!("To list them: changeover status {}", argument(name)));
        answers.push(Answer { subject: name.to_owned(), what, advice, ..Answer::default() });
    }
    Ok(Answers { now: subject.active().map_or(engine.now(), |it| engine.now().max(it.observed)), answers })
}

async fn about_status(engine: &Engine, subject: &mut Subject) -> anyhow::Result<Answer> {
    // A rollout's reason must be shown above all when the group's launch source cannot be read.
    let last_known = subject.active().map(|active| active.targets.current.clone().unwrap_or_default());
    let target = subject.target(engine).await.or_else(|error| last_known.ok_or(error))?;
    let status = subject.status_for(engine, target).await?;
    let answer =
        Answer { subject: status.group, what: status.summary, advice: status.advice, ..Answer::default() };
    let Some(rollout) = subject.active() else {
        let failed =
            subject.latest.as_ref().filter(|_| status.state == changeover_core::status::State::Failed);
        return Ok(Answer { since: failed.and_then(|last| last.lock.ended), ..answer });
    };
    let (wait, since) = rollout.waiting.clone().map(|it| (it.wait, it.since)).unzip();
    let (until, then) = deadline(rollout, &subject.group.policy_with(&rollout.request.overrides)).unzip();
    let remedy = wait.as_ref().map(|wait| wait.remedy(&rollout.group, &engine.stack.log_group));
    Ok(Answer { wait, since, until, then, advice: remedy.or(Some("It goes on by itself.".into())), ..answer })
}

async fn about_drain(engine: &Engine, group: &Group, drain: &Drain) -> Answer {
    let cause = match drain {
        Drain { spot_notice: Some(_), .. } => "after a Spot interruption notice",
        Drain { hook: Some(_), .. } => "before it is terminated",
        Drain { rollout: Some(_), .. } => "for the rollout",
        _ => "because an operator asked",
    };
    let answer =
        Answer { subject: drain.instance.to_string(), since: Some(drain.began), ..Answer::default() };
    let Some(hold) = &drain.hold else {
        let advice =
            drain.is_only_by_hand().then(|| format!("To put it back: changeover undrain {}", drain.instance));
        return Answer { what: format!("drained {cause}, with nothing left to wait for."), advice, ..answer };
    };
    let policy = group.policy_with(&drain.overrides);
    let (until, then) = drain.deadline(&policy).map(|at| (at, "its tasks will be stopped")).unzip();
    let advice = Some(Box::pin(drain::advice(&engine.aws, drain, &policy)).await);
    Answer { what: format!("draining {cause}, {hold}."), until, then, advice, ..answer }
}

async fn about_instance(engine: &Engine, id: &InstanceId) -> anyhow::Result<Answers> {
    if let Some(drain) = engine.store.get::<Drain>(&id.0).await?.filter(Drain::is_wanted)
        && let Some(group) = engine.aws.group_without_members(&drain.group).await?
    {
        let now = engine.now().max(drain.decided.unwrap_or(drain.began));
        return Ok(Answers { now, answers: vec![about_drain(engine, &group, &drain).await] });
    }
    let name = group_of(engine, id).await?;
    let Preview { mut subject, seen } = Preview::as_it_stands(engine, &name).await?;
    let (cx, rolling) = (seen.context(), subject.active().is_some());
    let mut answer = Answer { subject: id.to_string(), ..Answer::default() };
    let Some(view) = cx.get(id) else {
        answer.what = format!("in the warm pool of {name}, or just leaving it.");
        return Ok(Answers { now: cx.now, answers: vec![answer] });
    };
    let fate = match (view.role, queue(&cx).iter().position(|it| it.member.id == *id).filter(|_| rolling)) {
        (Role::Replace(reason), Some(place)) => {
            format!("It is number {} in the rollout's queue ({reason}).", place + 1)
        }
        (Role::Replace(_) | Role::Keep, _) => {
            format!("It is outdated: it came from {}.", cx.origin_of(view.member))
        }
        (Role::New, _) => "It is up to date.".into(),
        (Role::Unknown, _) => "EC2 has not reported its image yet.".into(),
    };
    let gate = view.failing_gate().map(|gate| format!(", and {gate}")).unwrap_or_default();
    answer.what = format!("{} in {name}{gate}. {fate}", view.activity());
    if rolling && view.role == Role::New && view.state != State::Serving {
        answer.since = view.record.down_since;
        let fails =
            answer.since.map(|since| (since + cx.policy.ready_timeout, "the instance counts as failed"));
        (answer.until, answer.then) = fails.unzip();
    }
    let group = if view.is_old() { Some(about_status(engine, &mut subject).await?) } else { None };
    Ok(Answers { now: cx.now, answers: [answer].into_iter().chain(group).collect() })
}

async fn group_of(engine: &Engine, id: &InstanceId) -> anyhow::Result<String> {
    if let Some((group, _)) = engine.aws.membership(id).await? {
        return Ok(group);
    }
    match engine.aws.instance(id).await? {
        None => bail!("there is no instance {id} in this region"),
        Some(machine) => match machine.tag("set") {
            Some(set) => Ok(set_name(set)),
            None => bail!("{id} is {}, and in no Auto Scaling group or set", machine.state),
        },
    }
}

impl Show for Answers {
    fn show(&self, page: &mut Page) {
        for answer in &self.answers {
            page.gap();
            page.row(style(printable(&answer.subject)).bold());
            page.field("  Now", &answer.what);
            if let Some(since) = answer.since {
                page.field("  Since", &moment(since, self.now));
            }
            match answer.until.zip(answer.then) {
                Some((until, then)) => {
                    page.field("  Until", &format!("{}, when {then}", moment(until, self.now)))
                }
                None if answer.wait.is_some() => page.field("  Until", "no set time"),
                None => {}
            }
            if let Some(advice) = &answer.advice {
                page.field("  Next", advice);
            }
        }
    }
}
