//! The table of settings, for the manual, the CDK construct and the Terraform module.

use changeover_core::policy::{Kind, SETTINGS, SUSPENDABLE, Setting};

const NOTICE: &str = "Generated from crates/core/src/policy/settings.rs by `cargo run --bin generate`.";

fn lines(line: impl Fn(&Setting) -> String) -> String {
    SETTINGS.iter().map(|setting| line(setting) + "\n").collect()
}

/// The page, with the rows under its table's heading written afresh.
pub fn manual(page: &str) -> String {
    const HEADING: &str = "| setting | default | meaning |\n| --- | --- | --- |\n";
    let (before, rest) = page.split_once(HEADING).expect("the page has lost its table of settings");
    let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    let rows = lines(|Setting { name, default, meaning, .. }| match *default {
        "" => format!("| `{name}` | | {meaning} |"),
        _ => format!("| `{name}` | `{default}` | {meaning} |"),
    });
    format!("{before}{HEADING}{rows}{after}")
}

pub fn terraform() -> String {
    let names = lines(|setting| format!("    {:?},", setting.name));
    format!("# {NOTICE}\n\nlocals {{\n  names = [\n{names}  ]\n}}\n")
}

pub fn typescript() -> String {
    let fields = lines(|setting| {
        let default =
            if setting.default.is_empty() { String::new() } else { format!(" @default {}", setting.default) };
        let (name, (kind, _)) = (camel_case(setting.name), type_and_writer(setting.kind));
        format!("  /** {}.{default} */\n  readonly {name}?: {kind};", setting.meaning)
    });
    let writers = lines(|it| format!("  {}: write.{},", camel_case(it.name), type_and_writer(it.kind).1));
    format!(
        "// {NOTICE}\n\n\
         import {{ Duration }} from \"aws-cdk-lib\";\n\n\
         import * as write from \"./writers\";\n\n\
         /** A group's settings. Each becomes a tag: `maxSurge` is `changeover:max-surge`. `mode` defaults to `roll`. */\n\
         export interface Settings {{\n{fields}}}\n\n\
         export const WRITERS: Record<keyof Settings, write.Writer> = {{\n{writers}}};\n"
    )
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('-');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |so_far, word| so_far + &word[..1].to_uppercase() + &word[1..])
}

/// A value's type in TypeScript, and the function of `writers.ts` that checks it and makes it a tag's.
fn type_and_writer(kind: Kind) -> (String, String) {
    let quoted =
        |words: &[&str], separator| Vec::from_iter(words.iter().map(|it| format!("{it:?}"))).join(separator);
    let (kind, writer) = match kind {
        Kind::Choice(words) => return (quoted(words, " | "), format!("oneOf({})", quoted(words, ", "))),
        Kind::Processes => {
            let kind = format!("readonly ({})[]", quoted(SUSPENDABLE, " | "));
            return (kind, format!("processes({})", quoted(SUSPENDABLE, ", ")));
        }
        Kind::AtLeast(minutes) => return ("Duration".into(), format!("duration({})", minutes * 60)),
        Kind::YesNo => ("boolean", "yesNo"),
        Kind::Number => ("number", "whole(0)"),
        Kind::Count => ("write.Count", "count(0)"),
        Kind::CountAboveZero => ("write.Count", "count(1)"),
        Kind::Counts => ("readonly write.Count[]", "counts"),
        Kind::Duration => ("Duration", "duration()"),
        Kind::TimeLimit => ("Duration", "duration(1)"),
        Kind::DrainLimit => ("Duration", "drainLimit"),
        Kind::WaitOrStop => (r#""wait" | "stop" | Duration"#, "waitOrStop"),
        Kind::Port => ("number", "port"),
        Kind::PortAndPath => ("write.HttpCheck", "portAndPath"),
        Kind::Text => ("string", "someText"),
        Kind::Document => ("string", "documentName"),
        Kind::Function => ("string", "functionName"),
        Kind::Cluster => ("string", "clusterName"),
        Kind::Hook => ("string", "hookName"),
        Kind::Alarms | Kind::Groups => ("readonly string[]", "names"),
        Kind::Patterns => ("readonly string[]", "patterns"),
        Kind::Window => ("string", "window"),
    };
    (kind.into(), writer.into())
}
