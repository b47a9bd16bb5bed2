//! Plain words for the errors that come from how a command was typed or signed in.

use anyhow::anyhow;
use changeover_core::set::is_set;
use changeover_engine::Error;

use super::Account;
use super::credentials::Failure;

const SIGN_IN: &str =
    "Run aws sso login, pass --profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";

impl Account {
    pub async fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let plain = match error.downcast_ref::<Error>() {
            Some(Error::NoSuchGroup(name)) if is_set(name) => {
                let tag = name.replacen(':', "=", 1);
                format!(
                    "no instance in {} is tagged changeover:{tag}. {}",
                    self.region,
                    self.suggest_group(name).await
                )
            }
            Some(missing @ Error::NoSuchGroup(name)) => {
                format!("{missing} in {}. {}", self.region, self.suggest_group(name).await)
            }
            Some(denied) if denied.is_denied() => format!(
                "you lack a permission. {denied}\n\
                 The reader and operator policies in infra/policies grant what the commands need."
            ),
            Some(refused) if refused.is_unrecognised() => {
                format!("AWS did not accept your credentials, which may have expired. {SIGN_IN}\n{refused}")
            }
            Some(Error::Aws { code, .. }) if code.is_empty() => match self.credentials.failure() {
                Some(Failure::NoneFound) => match &self.profile {
                    Some(name) => format!(
                        "profile {name} does not exist, or has no credentials. See aws configure list-profiles"
                    ),
                    None => format!("no AWS credentials were found. {SIGN_IN}"),
                },
                Some(Failure::Unusable(cause)) => {
                    format!("your AWS credentials could not be loaded: {cause}\n{SIGN_IN}")
                }
                None => return error,
            },
            _ => return error,
        };
        anyhow!(plain)
    }

    async fn suggest_group(&self, typed: &str) -> String {
        let groups = self.engine.groups().await.unwrap_or_default();
        match nearest(typed, groups.iter().map(|group| group.name.as_str())) {
            Some(name) => format!("Did you mean {name}?"),
            None => "To list the groups: changeover status".into(),
        }
    }
}

/// A name that was mistyped, or typed without the parts that CloudFormation adds.
fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let alike = strsim::normalized_damerau_levenshtein(&typed, &name);
        if name.contains(&typed) { 0.6 + 0.4 * alike } else { alike }
    };
    let scored = names.map(|name| (name, likeness(name))).filter(|(_, score)| *score >= 0.6);
    scored.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn a_name_is_suggested_only_if_it_is_close() {
        let names = ["web", "webhooks", "prod-WorkersASG46ED3070-8FKq2"];
        for (typed, meant) in [
            ("wbe", Some("web")),
            ("WEB", Some("web")),
            ("webhook", Some("webhooks")),
            ("workers", Some(names[2])),
            ("database", None),
        ] {
            assert_eq!(nearest(typed, names.into_iter()), meant, "{typed}");
        }
    }
}
