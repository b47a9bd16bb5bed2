//! What many runs show together.

use std::collections::BTreeMap;

use changeover_sim::scenario::{Action, Flaw};
use changeover_tests::generate::Kind;
use changeover_tests::{Outcome, Scenario};
use serde_json::{Value, json};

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

pub fn summary(kind: Kind, runs: &[&Figures]) -> Value {
    let mut outcomes = BTreeMap::<&str, u32>::new();
    runs.iter().for_each(|run| *outcomes.entry(&run.outcome).or_default() += 1);
    let kept: Vec<u64> = runs.iter().filter(|run| run.keeps_extra).map(|run| run.seed).collect();
    let mut rows = BTreeMap::<String, Vec<&Figures>>::new();
    for run in runs.iter().filter(|_| kind == Kind::Flawed) {
        rows.entry(format!("{}, {}", run.flaw, run.placement)).or_default().push(run);
    }
    let flaws = rows.into_iter().map(|(name, runs)| {
        let row = json!({
            "runs": runs.len(),
            "not_rolled_back": runs.iter().filter(|run| run.launches_flawed).count(),
            "good_instances_lost": spread(runs.iter().map(|run| run.good_instances_lost)),
            "seconds_to_detect": spread(runs.iter().filter_map(|run| run.seconds_to_detect)),
        });
        (name, row)
    });
    json!({ "first_rollouts": outcomes, "kept_an_instance": kept, "flaws": Value::from_iter(flaws) })
}

fn spread(values: impl Iterator<Item = u64>) -> Value {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    json!({ "median": values.get(values.len() / 2), "worst": values.last() })
}
