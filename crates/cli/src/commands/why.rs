//! `changeover why`: what is being waited for, since when, until when, and what to do.

use std::process::ExitCode;

use anyhow::bail;
use changeover_core::drain::Drain;
use changeover_core::fleet::InstanceId;
use changeover_core::policy::{Handling, Mode};
use changeover_core::rollout::{Outcome, Role, Rollout, State, Wait, Waiting, queue, quoted};
use changeover_engine::Engine;
use changeover_engine::aws::groups::Group;
use changeover_engine::aws::sets::set_name;
use console::style;
use jiff::Timestamp;
use serde::Serialize;

use super::names;
use super::status::unpassed_gate;
use crate::screen::{Format, Page, Show, counted, moment, printable};
use crate::survey::obstacles::{is_managed, opt_in};
use crate::survey::{Survey, activity};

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
    // The stored reason must be shown above all when the rollout itself cannot read the fleet, so a
    // rollout in progress is explained from its record alone.
    let (group, answer, now) = match engine.load::<Rollout>(name).await?.value.filter(Rollout::is_active) {
        Some(rollout) => {
            let group = engine.existing_group(name).await?;
            let answer = about_rollout(&group, &rollout);
            (group, answer, engine.now().max(rollout.looked))
        }
        None => {
            let survey = Survey::as_it_stands(engine, name).await?;
            let answer = about_rest(&survey);
            (survey.group, answer, survey.now)
        }
    };
    let drains = engine.load_all::<Drain>("").await?.into_iter().filter_map(|slot| slot.value);
    let mut drains: Vec<Drain> =
        drains.filter(|it| it.group == name && it.is_wanted() && !it.is_released()).collect();
    drains.sort_by_key(|drain| (drain.hold.is_none(), drain.began));
    let mut answers = vec![answer];
    for drain in drains.iter().take(MOST_DRAINS) {
        answers.push(about_drain(engine, &group, drain).await);
    }
    if drains.len() > MOST_DRAINS {
        let what = format!("{} more are draining.", drains.len() - MOST_DRAINS);
        let advice = Some(format!("To list them: changeover status {}", quoted(name)));
        answers.push(Answer { subject: name.to_owned(), what, advice, ..Answer::default() });
    }
    Ok(Answers { now, answers })
}

fn about_rollout(group: &Group, rollout: &Rollout) -> Answer {
    let answer =
        Answer { subject: group.name.clone(), what: format!("{}.", rollout.status), ..Answer::default() };
    let Some(Waiting { wait, since }) = &rollout.waiting else {
        return Answer { advice: Some("It goes on by itself.".into()), ..answer };
    };
    let policy = group.policy_with(&rollout.request.overrides);
    let gives_up = |since: Option<Timestamp>, then| since.map(|since| (since + policy.ready_timeout, then));
    let own_end = match wait {
        Wait::Pause { until } | Wait::Bake { until } | Wait::Window { opens: until } => {
            Some((*until, "it goes on"))
        }
        Wait::Boot { instance, .. } => gives_up(
            rollout.known.get(instance).and_then(|known| known.down_since),
            "the instance counts as failed",
        ),
        Wait::Launch { .. } => gives_up(rollout.progress.barren_since, "the rollout fails"),
        Wait::Proof { service } => {
            let trial = rollout.progress.trials.get(service);
            trial.map(|(_, since)| (*since + policy.prove_for, "it is proved, if its task stays healthy"))
        }
        _ => None,
    };
    let timeout = rollout
        .underway
        .zip(policy.timeout)
        .filter(|_| rollout.ending().is_none() && !rollout.is_going_back());
    let timeout =
        timeout.map(|(underway, timeout)| (underway + timeout, "the rollout runs past its timeout"));
    let (until, then) = own_end.into_iter().chain(timeout).min().unzip();
    Answer {
        wait: Some(wait.clone()),
        since: Some(*since),
        until,
        then,
        advice: Some(wait.remedy(&group.name)),
        ..answer
    }
}

/// Why no rollout is running.
fn about_rest(survey: &Survey) -> Answer {
    let (census, name) = (survey.census(), &survey.group.name);
    let outdated = census.all(|it| it.role == Role::Replace && it.is_present()).len();
    let due = census.any(|it| it.is_due() || it.is_left(Handling::Wait));
    let unfinished = survey.latest.as_ref().filter(|last| {
        last.outcome() != Some(Outcome::Succeeded)
            && last.tried.iter().chain(&last.target).any(|it| *it == census.fleet.target)
    });
    let roll = |why: &str| format!("{why} To replace them now: changeover roll {}", quoted(name));
    let advice = if !is_managed(&survey.group) {
        Some(format!("changeover does not manage the group. To opt it in:\n{}", opt_in(name)))
    } else if let Some(problem) = census.policy.problems.first() {
        Some(format!("A tag blocks rollouts until it is mended. {problem}"))
    } else if outdated == 0 {
        None
    } else if let Some(last) = unfinished {
        Some(last.status.trim_start_matches(&format!("{name}: ")).to_owned())
    } else if !due {
        Some("The settings skip them, since they are in standby or protected from scale-in.".into())
    } else if census.policy.mode == Some(Mode::Drain) {
        Some(roll("With changeover:mode=drain, the group is rolled only when you ask."))
    } else {
        Some(roll(
            "A change that you made starts a rollout within about a minute. Instances that were outdated before \
             the group opted in, or because AWS moved a public image, stay until you ask.",
        ))
    };
    let what = match outdated {
        0 => "no rollout is running, and every instance is up to date.".into(),
        count => format!("no rollout is running, and it has {}.", counted(count, "outdated instance")),
    };
    let since = unfinished.and_then(|last| last.ended);
    Answer { subject: name.clone(), what, since, advice, ..Answer::default() }
}

async fn about_drain(engine: &Engine, group: &Group, drain: &Drain) -> Answer {
    let cause = match drain {
        Drain { spot_notice: Some(_), .. } => "after a Spot interruption notice",
        Drain { hook: Some(_), .. } => "before it is terminated",
        Drain { rollout: Some(_), .. } => "for the rollout",
        _ => "at an operator's wish",
    };
    let answer =
        Answer { subject: drain.instance.to_string(), since: Some(drain.began), ..Answer::default() };
    let Some(hold) = &drain.hold else {
        let advice =
            drain.is_only_by_hand().then(|| format!("To put it back: changeover undrain {}", drain.instance));
        return Answer { what: format!("drained {cause}, with nothing left to wait for."), advice, ..answer };
    };
    let policy = group.policy_with(&drain.overrides);
    let (until, then) = drain.deadline(&policy).map(|at| (at, "its tasks are stopped")).unzip();
    let advice = Some(Box::pin(engine.explain_hold(drain, &policy)).await);
    Answer { what: format!("draining {cause}, {hold}."), until, then, advice, ..answer }
}

async fn about_instance(engine: &Engine, id: &InstanceId) -> anyhow::Result<Answers> {
    if let Some(drain) = engine.load::<Drain>(&id.0).await?.value.filter(Drain::is_wanted)
        && let Some(group) = engine.group_without_members(&drain.group).await?
    {
        let now = engine.now().max(drain.judged.unwrap_or(drain.began));
        return Ok(Answers { now, answers: vec![about_drain(engine, &group, &drain).await] });
    }
    let name = group_of(engine, id).await?;
    let survey = Survey::as_it_stands(engine, &name).await?;
    let census = survey.census();
    let mut answer = Answer { subject: id.to_string(), ..Answer::default() };
    let Some(standing) = census.get(id) else {
        answer.what = format!("in the warm pool of {name}, or just leaving it.");
        return Ok(Answers { now: survey.now, answers: vec![answer] });
    };
    let place =
        queue(&census).iter().position(|it| it.member.id == *id).filter(|_| survey.active().is_some());
    let origin = &standing.member.origin;
    let fate = match (standing.role, place) {
        (Role::Replace, Some(place)) => format!("It is number {} in the rollout's queue.", place + 1),
        (Role::Replace | Role::Keep, _) => format!("It is outdated: it came from {origin}."),
        (Role::New, _) => "It is up to date.".into(),
        (Role::Unknown, _) => "EC2 has not reported its image yet.".into(),
    };
    let gate = unpassed_gate(standing).map(|gate| format!(", and {gate}")).unwrap_or_default();
    answer.what = format!("{} in {name}{gate}. {fate}", activity(standing));
    if survey.active().is_some() && standing.role == Role::New && standing.state != State::Serving {
        answer.since = standing.known.down_since;
        let fails =
            answer.since.map(|since| (since + census.policy.ready_timeout, "the instance counts as failed"));
        (answer.until, answer.then) = fails.unzip();
    }
    let context = (standing.role == Role::Replace).then(|| match survey.active() {
        Some(rollout) => about_rollout(&survey.group, rollout),
        None => about_rest(&survey),
    });
    Ok(Answers { now: survey.now, answers: [answer].into_iter().chain(context).collect() })
}

async fn group_of(engine: &Engine, id: &InstanceId) -> anyhow::Result<String> {
    if let Some((group, _)) = engine.membership(id).await? {
        return Ok(group);
    }
    match engine.machines(std::slice::from_ref(id)).await?.get(id) {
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
