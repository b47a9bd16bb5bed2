//! Pieces of messages.

use std::borrow::Cow;
use std::fmt::Display;

/// Text as it must be typed in a shell.
pub fn quoted(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or(Cow::Borrowed("NAME"))
}

/// A name as the last argument of a `changeover` command. It may begin with a dash.
pub fn argument(name: &str) -> String {
    format!("{}{}", if name.starts_with('-') { "-- " } else { "" }, quoted(name))
}

/// An option of an `aws` command. Its value may begin with a dash.
pub fn option(name: &str, value: &str) -> String {
    format!("--{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value))
}

/// `1 instance`, `2 instances`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The first `most` names, and a count of the rest.
pub fn some_of(names: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    match names.split_at_checked(most) {
        Some((first, [last])) => format!("{} and {last}", first.join(", ")),
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Starts with a capital, unless that would alter an instance id, and ends with a stop.
pub fn sentence(text: impl Display) -> String {
    let mut text = format!("{}.", text.to_string().trim_end_matches('.'));
    if !text.starts_with("i-")
        && let Some(first) = text.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    text
}

/// Where to find what changeover logged about a group.
pub fn see_logs(log_group: &str, group: &str) -> String {
    format!("In Logs Insights, query log group {log_group} with: filter group = {group:?}")
}

/// The execution's page in the Step Functions console.
pub fn console_link(execution: &str) -> String {
    let part = |index: usize| execution.split(':').nth(index).unwrap_or_default();
    let host = match part(1) {
        "aws-cn" => "console.amazonaws.cn",
        "aws-us-gov" => "console.amazonaws-us-gov.com",
        _ => "console.aws.amazon.com",
    };
    format!("https://{host}/states/home?region={}#/v2/executions/details/{execution}", part(3))
}

/// What to say where a rollback would be refused.
pub fn no_way_back(why: &str) -> String {
    format!(
        "It cannot be rolled back, because {}. Point it at a good source yourself.",
        why.trim_end_matches('.')
    )
}
