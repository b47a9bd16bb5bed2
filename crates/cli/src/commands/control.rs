//! The commands that steer a rollout or a drain.

use changeover_core::drain::Drain;
use changeover_core::fleet::InstanceId;
use changeover_core::rollout::{Request, Rollout, Scope, Verb};
use changeover_engine::Engine;

use super::settings::Overrides;

#[derive(clap::Subcommand)]
pub enum Control {
    /// Replace a group's outdated instances
    Roll {
        group: String,
        /// Replace every instance, outdated or not
        #[arg(long)]
        all: bool,
        /// Replace just these instances
        #[arg(long, value_name = "IDS", num_args = 1.., conflicts_with = "all")]
        instances: Vec<String>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Take no more instances out of service until resumed
    Pause { group: String },
    /// Go on after a pause, or after a failure that paused the rollout
    Resume { group: String },
    /// Let a rollout go past the checkpoint at which it waits
    Approve { group: String },
    /// Stop a rollout, and give back what it borrowed
    Abort { group: String },
    /// Point a group back at its last good launch source, and replace the new instances
    Rollback { group: String },
    /// Start again a rollout that failed or was aborted
    Retry { group: String },
    /// Move an instance's tasks off it, for maintenance
    Drain {
        #[arg(value_parser = instance_id)]
        instance: InstanceId,
    },
    /// Put a drained instance back into service
    Undrain {
        #[arg(value_parser = instance_id)]
        instance: InstanceId,
    },
    /// Stop a stuck drain's tasks gracefully, and let the instance go
    Release {
        #[arg(value_parser = instance_id)]
        instance: InstanceId,
    },
    /// Vouch for a new instance, where its group has check-signal
    Signal {
        #[arg(value_parser = instance_id)]
        instance: InstanceId,
        /// Say that it has failed instead
        #[arg(long)]
        failed: bool,
    },
}

fn instance_id(text: &str) -> Result<InstanceId, String> {
    let id = text.trim().to_lowercase();
    match id.strip_prefix("i-") {
        Some(digits) if !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit()) => {
            Ok(InstanceId(id))
        }
        _ => Err(format!("{text:?} is not an instance id, such as i-0123456789abcdef0")),
    }
}

impl Control {
    /// Returns what to tell the operator.
    pub async fn run(self, engine: &Engine) -> anyhow::Result<String> {
        let order = async |group: &str, verb: Verb, effect: &str| {
            engine.order(group, verb, &engine.caller().await?).await?;
            anyhow::Ok(format!("{group}: {effect}."))
        };
        let started = |what: &str, rollout: Rollout| {
            format!("{}: {what}.\n{}", rollout.group, engine.execution_arn(&rollout))
        };
        Ok(match self {
            Control::Roll { group, all, instances, overrides } => {
                let ids =
                    instances.iter().flat_map(|list| list.split([',', ' '])).filter(|id| !id.is_empty());
                let ids = ids.map(instance_id).collect::<Result<Vec<_>, _>>().map_err(anyhow::Error::msg)?;
                let scope = match (all, instances.is_empty()) {
                    (true, _) => Scope::All,
                    (false, true) => Scope::Outdated,
                    (false, false) => Scope::Instances(ids),
                };
                let request = Request { by: engine.caller().await?, scope, overrides: overrides.0 };
                started("the rollout has started", engine.roll(&group, request).await?)
            }
            Control::Pause { group } => {
                order(&group, Verb::Pause, "pausing; drains that have begun go on").await?
            }
            Control::Resume { group } => order(&group, Verb::Resume, "resuming").await?,
            Control::Approve { group } => order(&group, Verb::Approve, "approved").await?,
            Control::Abort { group } => {
                order(&group, Verb::Abort, "aborting, and giving back what was borrowed").await?
            }
            Control::Rollback { group } => {
                started("rolling back", engine.rollback(&group, &engine.caller().await?).await?)
            }
            Control::Retry { group } => {
                started("trying again", engine.retry(&group, &engine.caller().await?).await?)
            }
            Control::Drain { instance } => progress(&instance, engine.drain_by_hand(&instance).await?),
            Control::Undrain { instance } => {
                engine.undrain(&instance).await?;
                format!("{instance} takes tasks again.")
            }
            Control::Release { instance } => progress(&instance, engine.release(&instance).await?),
            Control::Signal { instance, failed } => {
                engine.signal(&instance, !failed).await?;
                format!("{instance} has signalled that it {}.", if failed { "failed" } else { "is ready" })
            }
        })
    }
}

fn progress(instance: &InstanceId, drain: Option<Drain>) -> String {
    match drain.and_then(|drain| drain.hold) {
        Some(hold) => format!("{instance} is draining, {hold}."),
        None => format!("{instance} has nothing left to wait for."),
    }
}
