//! `changeover import`: prints the tags that equal another tool's rolling settings.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A CloudFormation or Heat template, a Terraform file or directory, an Ansible playbook, or instance refresh preferences; - for standard input
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let import = if args.file.as_os_str() == "-" {
        changeover_import::import(io::stdin())
    } else {
        changeover_import::import_path(&args.file)
    };
    let import = import.with_context(|| format!("cannot import {}", args.file.display()))?;
    if args.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&import)?)?;
    } else {
        write!(io::stdout(), "{import}")?;
    }
    Ok(if import.is_complete() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
