//! What many runs show together.

use std::collections::BTreeMap;

use changeover_sim::scenario::{Action, Flaw};
use changeover_tests::generate::Kind;
use changeover_tests::{Outcome, Scenario};

pub struct Figures {
    seed: u64,
    outcome: String,
    flaw: &'static str,
    placement: String,
    good_instances_lost: u64,
    seconds_to_detect: Option<u64>,
    launches_flawed: bool,
    keeps_extra: bool,
}

impl Figures {
    pub fn of(scenario: &Scenario, outcome: &Outcome) -> Figures {
        let (result, web) = (&outcome.result, &outcome.result["groups"]["web"]);
        let flaw = scenario.events.iter().find_map(|event| match &event.action {
            Action::UpdateLaunch { after: Some(_), .. } => Some("crashes later"),
            Action::UpdateLaunch { flaw: Some(Flaw::Crashes(_) | Flaw::CannotStart(_)), .. } => {
                Some("crashes at start-up")
            }
            Action::UpdateLaunch { flaw: Some(_), .. } => Some("never serves"),
            _ => None,
        });
        Figures {
            seed: outcome.seed,
            outcome: result["rollouts"][0]["outcome"].as_str().unwrap_or("none").to_owned(),
            flaw: flaw.unwrap_or("none"),
            placement: scenario
                .services
                .first()
                .map(|it| format!("{:?}", it.placement).to_lowercase())
                .unwrap_or_default(),
            good_instances_lost: u64::from(scenario.groups[0].desired)
                .saturating_sub(web["originals"].as_u64().unwrap_or(0)),
            seconds_to_detect: web["detected_in_seconds"].as_f64().map(|it| it.ceil() as u64),
            launches_flawed: web["launches_flawed"] == true,
            keeps_extra: result["alerts"].to_string().contains("The group keeps "),
        }
    }
}

pub fn print(kind: Kind, runs: &[&Figures]) {
    let mut outcomes = BTreeMap::<&str, u32>::new();
    runs.iter().for_each(|run| *outcomes.entry(&run.outcome).or_default() += 1);
    println!("First rollouts: {outcomes:?}");
    if kind == Kind::Tight {
        let kept: Vec<u64> = runs.iter().filter(|run| run.keeps_extra).map(|run| run.seed).collect();
        println!("{} kept an extra instance: {kept:?}", kept.len());
    }
    if kind != Kind::Flawed {
        return;
    }
    let mut rows = BTreeMap::<(&str, &str), Vec<&Figures>>::new();
    runs.iter().for_each(|run| rows.entry((run.flaw, &run.placement)).or_default().push(run));
    println!(
        "| flaw | placement | runs | left launching it | good instances lost | seconds to detect | runs above 180 |"
    );
    for ((flaw, placement), runs) in rows {
        let left = runs.iter().filter(|run| run.launches_flawed).count();
        let lost = spread(runs.iter().map(|run| (run.good_instances_lost, run.seed)));
        let seconds = || runs.iter().filter_map(|run| Some((run.seconds_to_detect?, run.seed)));
        let (detected, slow) = (spread(seconds()), seconds().filter(|(seconds, _)| *seconds > 180).count());
        println!("| {flaw} | {placement} | {} | {left} | {lost} | {detected} | {slow} |", runs.len());
    }
}

/// Each value comes with its seed.
fn spread(values: impl Iterator<Item = (u64, u64)>) -> String {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    let show = |(worst, seed): &(u64, u64)| {
        format!("median {}, worst {worst} (seed {seed})", values[values.len() / 2].0)
    };
    values.last().map(show).unwrap_or_default()
}
