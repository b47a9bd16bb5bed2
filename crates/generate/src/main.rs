//! `cargo run --bin generate` writes the generated files. A test fails while one is out of date.

mod settings;
mod state_machines;

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each file, and what it should hold.
fn files() -> io::Result<Vec<(PathBuf, String)>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = [
        ("docs/settings.md", settings::manual(&fs::read_to_string(root.join("docs/settings.md"))?)),
        ("infra/cdk/src/settings.generated.ts", settings::typescript()),
        ("infra/terraform/modules/tags/names.tf", settings::terraform()),
        ("statemachine/retype.asl.json", state_machines::RETYPE.definition()),
        ("statemachine/rollout.asl.json", state_machines::ROLLOUT.definition()),
    ];
    Ok(files.into_iter().map(|(path, text)| (root.join(path), text)).collect())
}

fn main() -> io::Result<()> {
    files()?.into_iter().try_for_each(|(path, text)| fs::write(path, text))
}

#[test]
fn every_generated_file_is_current() {
    for (path, text) in files().unwrap() {
        assert!(
            fs::read_to_string(&path).unwrap() == text,
            "for {}, run: cargo run --bin generate",
            path.display()
        );
    }
}
