//! Whether a group could be pointed at an earlier launch source. This only reads.

use std::collections::BTreeSet;

use changeover_core::repoint::why_no_copy;
use changeover_core::rollout::Rollout;
use changeover_core::{Group, Source, Target, WayBack};

use crate::{Engine, Result};

/// To the rollout's previous target.
pub async fn read(engine: &Engine, rollout: &Rollout) -> Result<WayBack> {
    read_among(engine, rollout, None).await
}

/// `all` is every group of the region, if the caller has read them.
pub async fn read_among(engine: &Engine, rollout: &Rollout, all: Option<&[Group]>) -> Result<WayBack> {
    let Some(previous) = &rollout.targets.previous else {
        return Ok(WayBack::Closed("no earlier launch source is known".into()));
    };
    let is_yet_to_change =
        rollout.targets.current.as_ref() == Some(previous) && rollout.targets.tried.is_empty();
    Ok(why_out_of_reach(engine, &rollout.group, previous, is_yet_to_change, all)
        .await?
        .map_or(WayBack::Open, WayBack::Closed))
}

/// For a message that must be sent whatever becomes of this read.
pub async fn read_or_doubt(engine: &Engine, rollout: &Rollout) -> WayBack {
    let doubt = |error| WayBack::Closed(format!("its last good source could not be checked ({error})"));
    read(engine, rollout).await.unwrap_or_else(doubt)
}

/// `alias_will_move` asks about the time after the group's image parameter has changed.
pub async fn why_out_of_reach(
    engine: &Engine,
    group: &str,
    target: &Target,
    alias_will_move: bool,
    all: Option<&[Group]>,
) -> Result<Option<String>> {
    let aws = &engine.aws;
    if let Some(why) = target.why_no_rollback(engine.stack.template_rollback) {
        return Ok(Some(why.into()));
    }
    for source in BTreeSet::from_iter(target.sources()) {
        if !aws.source_exists(source).await? {
            return Ok(Some(format!("{source} no longer exists")));
        }
        if let Source::Template { id, image: Some(_), .. } = source
            && (alias_will_move || aws.needs_copy(source).await?)
            && let Some(why) = match all {
                Some(all) => why_no_copy(id, group, all),
                None => why_no_copy(id, group, &aws.auto_scaling_groups().await?),
            }
        {
            return Ok(Some(why));
        }
    }
    Ok(None)
}
