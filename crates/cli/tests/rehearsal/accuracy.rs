use std::fs;
use std::path::Path;

use changeover_sim::scenario::{Action, Event, Scenario};

use crate::{Served, json, simulate};

/// In each of these, boots are alike and all that happens is one new image.
const FIXED_TIMINGS: [&str; 12] = [
    "main/image-without-agent",
    "main/no-cloudtrail",
    "main/single-instance",
    "main/web-rollout",
    "roll/capacity-provider",
    "roll/cordon",
    "roll/latest-version",
    "roll/launches-fail",
    "roll/mixed-override",
    "roll/one-service-crashes",
    "strategies/blue-green",
    "strategies/stateful",
];

#[test]
fn a_rehearsal_comes_within_a_tenth_of_the_scenario_whose_fleet_it_reads() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/scenarios");
    let mut wrong = Vec::new();
    for name in FIXED_TIMINGS {
        let text = fs::read_to_string(folder.join(format!("{name}.toml"))).unwrap();
        let own = json(&simulate(&text, &["--json"]).0)["rollouts"][0].clone();

        let mut scenario = Scenario::parse(&text).unwrap();
        let [Event { action: Action::UpdateLaunch { flaw, .. }, .. }] =
            &std::mem::take(&mut scenario.events)[..]
        else {
            panic!("more happens in {name} than one new image");
        };
        let mut flags = vec![format!("--boot={}", scenario.groups[0].boot)];
        flags.extend(flaw.as_ref().map(|flaw| format!("--flaw={flaw}")));
        let served = Served::new(&toml::to_string(&scenario).unwrap());
        let verdict = served.verdict(&flags.iter().map(String::as_str).collect::<Vec<_>>());

        let (real, rehearsed) = (own["seconds"].as_f64().unwrap(), verdict["seconds"].as_f64().unwrap());
        let line = format!("{name}: {real} s, rehearsed {rehearsed} s, {}", verdict["outcome"]);
        println!("{line}");
        if (rehearsed - real).abs() > real * 0.1 || verdict["outcome"] != own["outcome"] {
            wrong.push(line);
        }
    }
    assert_eq!(wrong, [""; 0]);
}
