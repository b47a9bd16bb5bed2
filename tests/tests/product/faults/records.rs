//! Every release opens the records of earlier ones, and leaves those of later ones alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use changeover_core::deaths::FailedImage;
use changeover_core::drain::{Drain, DrainedHost};
use changeover_core::freeze::Freezes;
use changeover_core::repoint::SeenSources;
use changeover_core::rollout::{Orders, Rollout};
use changeover_core::scale_out::Cooldown;
use changeover_core::steering::ByHand;
use changeover_core::trigger::LastSeen;
use changeover_engine::Error;
use changeover_engine::records::{ClusterTurn, PastRollout, Removal, SentAlert, TaskEvents, TaskToken};
use changeover_engine::store::{FORMAT, Record, decode};
use changeover_sim::Simulation;
use changeover_sim::api::Service;
use changeover_sim::time::{MINUTE, Moment, SECOND};
use changeover_tests::{Options, Outcome, files, scenario};
use serde_json::{Value, json};

/// A rollout that leaves a record of every kind on its way, but for the stack's removal.
const BUSY: &str = r#"
until = "15m"

[[group]]
name = "web"
desired = 2
cluster = "prod"
boot = "45s"
tags = { "changeover:mode" = "roll" }

[[service]]
name = "api"
cluster = "prod"
count = 2

[[event]]
at = "10s"
do = "update-launch"
group = "web"

[[event]]
at = "30s"
do = "run"
command = "pause web"

[[event]]
at = "40s"
do = "run"
command = "resume web"
"#;

/// Reads a body, and gives it as it would be written again.
type Opener = fn(u32, &str) -> Result<Value, Error>;

fn kind<T: Record>() -> (&'static str, Opener) {
    (T::KIND, |format, body| decode::<T>(T::KIND, Some(format), body).map(|record| json!(record)))
}

fn kinds() -> BTreeMap<&'static str, Opener> {
    BTreeMap::from([
        kind::<SentAlert>(),
        kind::<Drain>(),
        kind::<Orders>(),
        kind::<PastRollout>(),
        kind::<Removal>(),
        kind::<Rollout>(),
        kind::<TaskToken>(),
        kind::<ClusterTurn>(),
        kind::<LastSeen>(),
        kind::<FailedImage>(),
        kind::<SeenSources>(),
        kind::<DrainedHost>(),
        kind::<Cooldown>(),
        kind::<ByHand>(),
        kind::<Freezes>(),
        kind::<TaskEvents>(),
    ])
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("records")
}

struct Run(Simulation);

impl Run {
    fn start() -> Self {
        Self::of(BUSY)
    }

    fn of(text: &str) -> Self {
        Self(changeover::simulation::start(&scenario(text), Options::default()).unwrap())
    }

    fn call(&mut self, operation: &str, mut input: Value) -> Value {
        let stack = changeover::simulation::stack();
        input["TableName"] =
            json!(stack.functions.iter().find_map(|it| it.environment.get("CHANGEOVER_TABLE")));
        self.0.call(Service::DynamoDb, operation, input).unwrap()
    }

    fn items(&mut self) -> Vec<Value> {
        let scan = |table: &String| {
            let input = json!({ "TableName": table, "ConsistentRead": true });
            self.0.call(Service::DynamoDb, "Scan", input).unwrap()["Items"].as_array().unwrap().clone()
        };
        let stack = changeover::simulation::stack();
        let repoint = &stack.functions.iter().find(|it| it.handler == "repoint").unwrap().environment;
        [&repoint["CHANGEOVER_TABLE"], &repoint["CHANGEOVER_SOURCE_TABLE"]]
            .into_iter()
            .flat_map(scan)
            .collect()
    }

    /// Lets a few seconds go by, and gives the table's items. None once the run is over.
    fn next_items(&mut self) -> Option<Vec<Value>> {
        self.0.run_until(self.0.now() + 2 * SECOND);
        (!self.0.is_over()).then(|| self.items())
    }
}

/// The fullest record of each kind that this release writes.
fn harvest() -> BTreeMap<String, String> {
    let flawed = BUSY.replace("do = \"update-launch\"", "do = \"update-launch\"\nflaw = \"crashes:api\"");
    let (mut run, mut bodies) = (Run::of(&flawed), BTreeMap::<String, String>::new());
    while let Some(items) = run.next_items() {
        for item in items {
            let [kind, body] = ["kind", "body"].map(|key| item[key]["S"].as_str().unwrap().to_owned());
            let fullest = bodies.entry(kind).or_default();
            if body.len() > fullest.len() {
                *fullest = body;
            }
        }
    }
    bodies
}

/// `WRITE_RECORDS=1` writes the fixtures that are missing. It never changes one.
#[test]
fn every_kind_of_record_has_a_fixture_and_every_fixture_opens_whole() {
    for (kind, body) in harvest() {
        assert!(kinds().contains_key(kind.as_str()), "add the {kind} record to `kinds`");
        let path = folder().join(format!("{kind}-{FORMAT}.json"));
        if !path.exists() && std::env::var_os("WRITE_RECORDS").is_some() {
            std::fs::write(path, format!("{:#}\n", body.parse::<Value>().unwrap())).unwrap();
        }
    }
    for kind in kinds().keys() {
        assert!(folder().join(format!("{kind}-{FORMAT}.json")).exists(), "{kind} has no fixture");
    }
    for path in files(&folder(), "json") {
        let (kind, format) = path.file_stem().unwrap().to_str().unwrap().rsplit_once('-').unwrap();
        let (format, body) = (format.parse().unwrap(), std::fs::read_to_string(&path).unwrap());
        let opened =
            kinds()[kind](format, &body).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        if format == FORMAT {
            assert_eq!(opened, body.parse::<Value>().unwrap(), "{} lost or gained a field", path.display());
        }
    }
}

#[test]
fn a_record_from_a_newer_release_is_refused() {
    for (kind, open) in kinds() {
        assert!(matches!(open(FORMAT + 1, "{}"), Err(Error::NewerRecord { .. })), "{kind}");
    }
}

/// Lets a newer release write the first record of this kind once the first instance is draining,
/// and shows that it is still there, unchanged, at the end.
fn run_with_newer(kind: &str) -> Outcome {
    let mut run = Run::start();
    while run.0.result()["groups"]["web"]["draining"] == 0 {
        run.next_items().unwrap();
    }
    let mut item = run.items().into_iter().find(|item| item["kind"]["S"] == kind).unwrap();
    item["format"] = json!({ "N": (FORMAT + 1).to_string() });
    item["write"] = json!({ "S": "newer" });
    run.call("PutItem", json!({ "Item": item }));
    run.0.run_until(Moment(15 * MINUTE));
    assert!(run.items().contains(&item), "the {kind} record was changed");
    let outcome = run.0.finish();
    assert!(outcome.timeline.iter().any(|entry| entry.to_string().contains("newer release")), "{kind}");
    assert_eq!(outcome.result["tasks"]["killed"], 0);
    outcome
}

#[test]
fn a_newer_rollout_or_drain_record_is_not_taken_for_none() {
    for kind in ["rollout", "drain"] {
        let web = &run_with_newer(kind).result["groups"]["web"];
        assert_eq!([&web["terminated"], &web["draining"], &web["desired"]], [0, 1, 3], "{kind}");
    }
}

#[test]
fn a_newer_watch_record_is_left_alone() {
    run_with_newer("watch");
}

#[test]
fn a_drain_record_that_cannot_be_read_holds_no_other_group() {
    let mut run = Run::start();
    let item = json!({
        "kind": { "S": "drain" },
        "name": { "S": "i-0elsewhere" },
        "format": { "N": (FORMAT + 1).to_string() },
        "write": { "S": "newer" },
        "body": { "S": "{}" },
    });
    run.call("PutItem", json!({ "Item": item }));
    assert_eq!(run.0.run().result["rollouts"][0]["outcome"], "succeeded");
}

#[test]
fn a_deleted_group_is_forgotten() {
    let mut run = Run::of(&format!("{BUSY}[[event]]\nat = '8m'\ndo = 'delete-group'\ngroup = 'web'\n"));
    run.0.run_until(Moment(15 * MINUTE));
    let kinds: Vec<Value> = run.items().iter().map(|item| item["kind"]["S"].clone()).collect();
    assert!(!kinds.contains(&json!("sources")) && !kinds.contains(&json!("watch")), "{kinds:?}");
}
