//! The repoint function, which alone may point a group at a launch template, and how it is called.
//!
//! It is told only a group's name. What it has seen that group use is in a table that no other role can write.

use changeover_core::repoint::{Pin, SeenSources, Wish, wish};
use changeover_core::rollout::Rollout;
use changeover_core::{Group, Reference, Source, Target};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::instrument;

use crate::aws::Aws;
use crate::store::{Store, Stored, until_no_conflict};
use crate::{Engine, Error, Result, Unless, refuse, way_back};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepointRequest {
    pub group: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RepointReply {
    /// The group is to follow an alias again, so the function must be called until that moves.
    pub awaits_alias: bool,
    /// Why the group cannot be pointed where it should be, however often that is tried.
    pub refused: Option<String>,
}

pub(crate) async fn call(engine: &Engine, group: &str) -> Result<RepointReply> {
    let function = engine.stack.repoint_function.as_deref();
    let function = function.ok_or_else(|| Error::Refused("the stack has no repoint function".into()))?;
    engine.aws.invoke(function, json!({ "group": group })).await
}

/// Notes what the group uses, and points it where its rollout or its owner's alias calls for.
#[instrument(skip_all, fields(group = request.group))]
pub async fn serve(engine: &Engine, request: &RepointRequest) -> Result<RepointReply> {
    let table = engine.stack.source_table.as_deref();
    let table = table.ok_or_else(|| Error::Refused("the stack does not name its SourceTable".into()))?;
    let sources = Store::new(engine.aws.clone(), table);
    let pass = async || {
        let mut stored = sources.load(&request.group).await?;
        let Some(group) = engine.group(&request.group).await? else {
            sources.delete(&mut stored).await?;
            return Err(Error::NoSuchGroup(request.group.clone()));
        };
        refuse(group.why_unmanaged())?;
        let seen = SeenSources::of(stored.value.clone(), &group);
        let mut pass = Pass { engine, sources: &sources, group, stored, seen };
        pass.run().await.map(|()| pass.seen.awaits_alias())
    };
    let is_final = |error: &Error| {
        matches!(error, Error::Refused(_) | Error::NoSuchGroup(_) | Error::NoSuchTemplate(_))
            || error.is_denied()
            || error.code() == "ValidationError"
    };
    match until_no_conflict(pass).await {
        Ok(awaits_alias) => Ok(RepointReply { awaits_alias, refused: None }),
        Err(error) if is_final(&error) => {
            Ok(RepointReply { awaits_alias: true, refused: Some(error.to_string()) })
        }
        Err(error) => Err(error),
    }
}

struct Pass<'a> {
    engine: &'a Engine,
    sources: &'a Store,
    group: Group,
    stored: Stored<SeenSources>,
    seen: SeenSources,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<()> {
        let Engine { aws, store, .. } = self.engine;
        let Some(named) = self.group.auto_scaling().and_then(|it| it.launch.clone()) else { return Ok(()) };
        let (present, rollout) =
            (aws.resolve_all(&named).await?, store.get::<Rollout>(&self.group.name).await?);
        let (wish, id) = (wish(rollout.as_ref(), &present), rollout.as_ref().map_or("", |it| &it.id));
        if !self.seen.is_latest(&present) || matches!(wish, Wish::RollBack(_)) {
            self.seen.note(&self.group, &present, &aws.instances(&self.group.member_ids()).await?);
        }
        let to = match wish {
            Wish::RollBack(previous) => {
                self.refuse_unless_allowed(previous, &present).await?;
                // A copy may become `$Latest`, after which nothing would show what had failed.
                self.seen.pin(&named, &present, aws.now());
                self.save().await?;
                Some(fixed(aws, previous, id).await?)
            }
            Wish::Retry(failed) => match self.owners_source().await? {
                Some((owners, resolved)) if resolved == *failed => Some(owners),
                _ => {
                    self.refuse_unless_allowed(failed, &present).await?;
                    Some(fixed(aws, failed, id).await?)
                }
            },
            Wish::FollowAlias => self.alias_to_follow(&named).await?,
            Wish::Nothing => None,
        };
        to.iter().for_each(|to| self.seen.note_pointing(to, aws.now()));
        self.save().await?;
        let Some(to) = to else { return Ok(()) };
        tracing::info!(?to, "pointing the group at another launch source");
        aws.repoint(&self.group.name, &to).await
    }

    async fn save(&mut self) -> Result<()> {
        match self.stored.value.as_ref() == Some(&self.seen) {
            true => Ok(()),
            false => self.sources.save(&mut self.stored, &self.seen).await,
        }
    }

    async fn refuse_unless_allowed(&self, wanted: &Target, present: &Target) -> Result<()> {
        let is_allowed = self.seen.allows(wanted, present);
        refuse((!is_allowed).then(|| format!("the repoint function has never seen the group use {wanted}")))?;
        refuse(way_back::why_out_of_reach(self.engine, &self.group.name, wanted, false, None).await?)
    }

    /// What the owner named before a rollback, and what that resolves to now. None if it is gone.
    async fn owners_source(&self) -> Result<Option<(Target<Reference>, Target)>> {
        let (aws, Some(pin)) = (&self.engine.aws, &self.seen.pin) else { return Ok(None) };
        let read = async {
            let owners = without_copies(aws, pin).await?;
            aws.resolve_all(&owners).await.map(|resolved| (owners, resolved))
        };
        read.await.unless(|error| !error.is_transient())
    }

    async fn alias_to_follow(&mut self, named: &Target<Reference>) -> Result<Option<Target<Reference>>> {
        let Some((owners, resolved)) = self.owners_source().await? else { return Ok(None) };
        self.seen.unpin_if_changed(named, &owners, self.engine.now());
        let has_moved = self.seen.pin.as_ref().is_some_and(|pin| pin.failed != resolved);
        Ok((has_moved && self.seen.awaits_alias() && *named != owners).then_some(owners))
    }
}

/// Numbered versions that launch `target` whatever the aliases say. That may take a new version.
async fn fixed(aws: &Aws, target: &Target, rollout: &str) -> Result<Target<Reference>> {
    let mut references = Vec::new();
    for source in target.sources() {
        references.push(match source {
            Source::Types(_) => break,
            Source::Configuration(name) => Reference::Configuration(name.clone()),
            Source::Template { id, version, image } => {
                let version = match image {
                    Some(image) if aws.needs_copy(source).await? => {
                        aws.copy_version(id, *version, &image.id, rollout).await?
                    }
                    None if aws.has_image_alias(id, *version).await? => {
                        return Err(Error::Refused(format!(
                            "it is not known which image {source} used to launch"
                        )));
                    }
                    _ => *version,
                };
                Reference::Template { id: id.clone(), version: version.to_string(), image: None }
            }
        });
    }
    target.with_sources(references).ok_or_else(|| Error::Refused(format!("a group cannot launch {target}")))
}

/// While `$Latest` is a rollback's own copy, the version that failed stands for it.
async fn without_copies(aws: &Aws, pin: &Pin) -> Result<Target<Reference>> {
    let mut references = Vec::new();
    for (named, failed) in pin.named.sources().zip(pin.failed.sources()) {
        references.push(match (named, failed) {
            (Reference::Template { id, image, .. }, Source::Template { version, .. })
                if named.latest_of().is_some() && aws.is_latest_a_copy(id).await? =>
            {
                Reference::Template { id: id.clone(), version: version.to_string(), image: image.clone() }
            }
            _ => named.clone(),
        });
    }
    Ok(pin.named.with_sources(references).unwrap_or_else(|| pin.named.clone()))
}
