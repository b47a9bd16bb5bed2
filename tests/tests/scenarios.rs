//! Runs every file under `scenarios/`.

use std::path::Path;

use changeover_tests::{complaint, files, in_parallel, run};

#[test]
fn every_scenario_meets_its_expectations() {
    let paths = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios"), "toml");
    let complaints = in_parallel(&paths, |path| {
        let text = std::fs::read_to_string(path).unwrap();
        assert!(text.contains("[expect]"), "{} expects nothing", path.display());
        complaint(&run(&text)).map(|complaint| format!("{complaint}\nin {}", path.display()))
    });
    let complaints: Vec<String> = complaints.into_iter().flatten().collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
}
