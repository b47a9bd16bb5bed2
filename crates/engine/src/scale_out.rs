//! Running a group's own scale-out policy while changeover's hook keeps Auto Scaling from doing so.

use changeover_core::Group;
use changeover_core::scale_out::{Cooldown, may_grow};
use tracing::instrument;

use crate::{Engine, Error, Result};

#[instrument(skip_all, fields(group = group.name))]
pub async fn follow_alarms(Engine { aws, store, .. }: &Engine, group: &Group) -> Result<()> {
    if !may_grow(group) {
        return Ok(());
    }
    let mut policies = aws.simple_policies(&group.name).await?;
    policies.retain(|policy| policy.scales_out(group.sizes.desired));
    let names: Vec<String> = policies.iter().flat_map(|policy| policy.alarms.clone()).collect();
    let alarms = aws.alarms(&names).await?;
    let due = policies.iter().filter(|policy| policy.is_called_for(&alarms));
    let Some(policy) = due.max_by_key(|policy| policy.adjustment) else { return Ok(()) };

    let mut stored = store.load::<Cooldown>(&group.name).await?;
    if stored.value.as_ref().is_some_and(|cooldown| cooldown.until > aws.now()) {
        return Ok(());
    }
    // Stored first, since the call cannot safely be repeated.
    store.save(&mut stored, &policy.cooldown_from(aws.now(), group)).await?;
    tracing::info!(
        policy = policy.name,
        "running the scale-out policy, which is paused while an instance drains"
    );
    let result = aws.run_policy(&group.name, &policy.name).await;
    if result.as_ref().is_err_and(Error::is_refusal) {
        store.delete(&mut stored).await?;
    }
    result
}
