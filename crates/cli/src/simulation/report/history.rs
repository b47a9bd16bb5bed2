//! The page of a real group's past rollouts, drawn from its scaling activities.

use std::collections::BTreeMap;
use std::path::Path;

use changeover_core::policy::show_duration;
use changeover_core::rollout::Rollout;
use changeover_core::time::show;
use changeover_core::{Group, Lifecycle};
use changeover_engine::Engine;
use jiff::{SignedDuration, Timestamp};

use super::chart::{Axis, Chart, Lanes, Life, State, Steps, clock};
use super::page::{Capacity, Chapter, Figure, GroupCharts, Notes, Page, Verdict};

const ACTIVITIES_KEPT: SignedDuration = SignedDuration::from_hours(6 * 7 * 24);
/// A hook can keep an activity going for this long, so one that began earlier had ended.
const LONGEST_ACTIVITY: SignedDuration = SignedDuration::from_hours(48);
const MOST_DRAWN: usize = 10;

const NOT_KEPT: [&str; 4] = [
    "Auto Scaling keeps its activities for six weeks. An older rollout has no chart, nor has a deleted group.",
    "An activity shows when an instance was in service, but not when it passed its gates or was draining in ECS. \
     The line counts such an instance, so fewer may have been serving.",
    "ECS shows a stopped task for about an hour, so there is no chart of healthy tasks.",
    "An activity does not give an instance's weight, and old tags are not kept. The floor follows today's tags \
     and the rollout's own flags, and a weighted group has none.",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Move {
    Join,
    EnterStandby,
    LeaveStandby,
    Leave,
}

struct Activity {
    instance: String,
    kind: Move,
    began: Timestamp,
    ended: Option<Timestamp>,
    succeeded: bool,
}

/// Reads a description such as `Terminating EC2 instance: i-0a1b`. The instance is in no other field.
fn read(description: &str) -> Option<(Move, &str)> {
    let (what, rest) = description.split_once(": i-")?;
    let digits = rest.split(|c: char| !c.is_ascii_hexdigit()).next()?;
    let id = &description[what.len() + 2..][..digits.len() + 2];
    let what = what.to_lowercase();
    let has = |words: &str| what.contains(words);
    let kind = match what.split(' ').next()? {
        "launching" if has("into warm pool") => return None,
        "terminating" if has("warm pool") => return None,
        "launching" | "attaching" => Move::Join,
        "terminating" | "detaching" => Move::Leave,
        _ if has("out of standby") => Move::LeaveStandby,
        _ if has("to standby") => Move::EnterStandby,
        _ if has("warm pool") => Move::Leave,
        _ => return None,
    };
    Some((kind, id))
}

/// Oldest first.
async fn activities(engine: &Engine, group: &str, since: Timestamp) -> anyhow::Result<Vec<Activity>> {
    let all = engine.aws.activities(group, since - LONGEST_ACTIVITY).await?;
    let moves = all.iter().filter_map(|it| {
        let ((kind, instance), succeeded) = (read(&it.description)?, it.status == "Successful");
        Some(Activity { instance: instance.to_owned(), kind, began: it.began, ended: it.ended, succeeded })
    });
    let mut found: Vec<Activity> = moves.rev().collect();
    found.sort_by_key(|activity| activity.began);
    Ok(found)
}

/// Writes a page of `past`, which may be in any order and may hold an active rollout.
pub async fn write_history(
    engine: &Engine,
    group: &str,
    past: &[Rollout],
    path: &Path,
) -> anyhow::Result<()> {
    let (now, present) = (engine.now(), engine.group(group).await?);
    let mut past: Vec<&Rollout> = past.iter().collect();
    past.sort_by_key(|rollout| std::cmp::Reverse(rollout.started));
    let created = present.as_ref().and_then(|group| group.created);
    let kept_since = created.map_or(Timestamp::MAX, |created| created.max(now - ACTIVITIES_KEPT));
    let drawn = past.iter().take(MOST_DRAWN).take_while(|rollout| rollout.started >= kept_since).count();
    let activities = match past[..drawn].last() {
        Some(oldest) => activities(engine, group, oldest.started).await?,
        None => Vec::new(),
    };
    let chapter = |(index, rollout): (usize, &&Rollout)| {
        let mut chapter = summary(rollout, now);
        if let Some(group) = present.as_ref().filter(|_| index < drawn) {
            draw(&mut chapter, rollout, group, &activities, now);
        }
        chapter
    };
    let lead = match past.len() {
        0 => "It has had no rollout.".to_owned(),
        all if all > MOST_DRAWN => {
            format!("As of {}, newest first. The last {MOST_DRAWN} are drawn.", show(now))
        }
        _ => format!("As of {}, newest first.", show(now)),
    };
    let page = Page {
        title: format!("Rollouts of {group}"),
        lead,
        chapters: past.iter().enumerate().map(chapter).collect(),
        notes: vec![Notes { title: "What AWS does not keep", items: NOT_KEPT.map(str::to_owned).into() }],
    };
    page.write(path)
}

fn since_start(rollout: &Rollout, at: Timestamp) -> u64 {
    u64::try_from(at.duration_since(rollout.started).as_millis()).unwrap_or(0)
}

fn summary(rollout: &Rollout, now: Timestamp) -> Chapter {
    let outcome = serde_json::json!(rollout.outcome());
    let reason = rollout.lock.ended.and(rollout.ending()).map_or(&rollout.status, |ending| &ending.reason);
    let time = show_duration(rollout.lock.ended.unwrap_or(now).duration_since(rollout.started));
    let target = rollout.from_and_to().1.map(|target| format!(", towards {target}")).unwrap_or_default();
    let orders = rollout
        .orders
        .iter()
        .map(|order| (clock(since_start(rollout, order.at)), format!("{:?}, by {}", order.verb, order.by)));
    let start = (clock(0), format!("Started by {}{target}", rollout.request.by));
    Chapter {
        heading: Some(show(rollout.started)),
        verdicts: vec![Verdict::of_rollout(outcome.as_str().unwrap_or("running"), reason.clone())],
        figures: vec![
            Figure::new("Time", time, format!("started by {}", rollout.request.by)),
            Figure::new("Instances replaced", rollout.replaced, format!("{} skipped", rollout.skipped)),
        ],
        story: std::iter::once(start).chain(orders).collect(),
        ..Chapter::default()
    }
}

fn draw(chapter: &mut Chapter, rollout: &Rollout, group: &Group, activities: &[Activity], now: Timestamp) {
    let length = since_start(rollout, rollout.lock.ended.unwrap_or(now));
    let axis = Axis::past(length);
    let mut lives = lives(rollout, group, activities);
    lives.values_mut().for_each(|life| life.0.retain(|(at, _)| *at < axis.end));
    let in_service = count(&lives, |state| matches!(state, State::Earlier | State::Later));
    let mut floor = Steps::default();
    if let Some(sizes) =
        rollout.restore.sizes.as_ref().filter(|_| group.members.iter().all(|it| it.weight.0 == 1))
    {
        floor.set(0, group.policy_with(&rollout.request.overrides).budgets(sizes.baseline.desired).floor.0);
    }
    let detail =
        floor.values().next().map_or("instances".to_owned(), |floor| format!("the floor is {floor}"));
    chapter.figures.push(Figure::new("Fewest in service", in_service.values().min().unwrap_or(0), detail));
    let chart = Chart::new(axis, &in_service, &floor, &count(&lives, |_| true));
    chapter.ticks = axis.ticks();
    chapter.groups.push(GroupCharts {
        name: group.name.clone(),
        capacity: Some(Capacity { chart, counted: "In service", unit: "instances" }),
        lanes: Lanes::new(axis, lives.iter().map(|(id, life)| (id.to_string(), life)).collect()),
    });
}

/// Each instance's first activity shows where it stood before. One with none stood where it does now.
fn lives<'a>(rollout: &Rollout, group: &'a Group, activities: &'a [Activity]) -> BTreeMap<&'a str, Life> {
    let mut lives: BTreeMap<&str, Life> = BTreeMap::new();
    let mut serving_as: BTreeMap<&str, State> = BTreeMap::new();
    for activity in activities {
        let (before, during, after) = match activity.kind {
            Move::Join => {
                let state = if activity.began < rollout.started { State::Earlier } else { State::Later };
                serving_as.insert(&activity.instance, state);
                (None, State::Booting, activity.succeeded.then_some(state))
            }
            Move::EnterStandby => (Some(State::Earlier), State::Standby, Some(State::Standby)),
            Move::LeaveStandby => {
                let state = serving_as.get(activity.instance.as_str()).copied().unwrap_or(State::Earlier);
                (Some(State::Standby), State::Booting, Some(state))
            }
            Move::Leave => (Some(State::Earlier), State::Terminating, None),
        };
        let life = lives.entry(&activity.instance).or_insert_with(|| Steps(vec![(0, before)]));
        // AWS may end one activity a little after it begins the next.
        let began = since_start(rollout, activity.began);
        life.0.retain(|(at, _)| *at <= began);
        life.set(began, Some(during));
        activity.ended.iter().for_each(|ended| _ = life.set(since_start(rollout, *ended).max(began), after));
    }
    for member in &group.members {
        let state = match member.lifecycle {
            Lifecycle::InService => State::Earlier,
            Lifecycle::Standby => State::Standby,
            _ => continue,
        };
        lives.entry(&member.id.0).or_insert_with(|| Steps(vec![(0, Some(state))]));
    }
    lives
}

fn count(lives: &BTreeMap<&str, Life>, counts: impl Fn(State) -> bool) -> Steps<u32> {
    let mut changes = BTreeMap::from([(0, 0)]);
    for life in lives.values() {
        let mut was = 0;
        for (at, state) in &life.0 {
            let is = i32::from(state.is_some_and(&counts));
            *changes.entry(*at).or_default() += is - was;
            was = is;
        }
    }
    let (mut steps, mut sum) = (Steps::default(), 0_i32);
    for (at, change) in changes {
        sum += change;
        steps.set(at, sum.unsigned_abs());
    }
    steps
}
