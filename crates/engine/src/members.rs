//! Which of a group's members are outdated, and which cluster they are in.

use changeover_core::{Group, InstanceId, Lifecycle, Match, Member, Target};

use crate::Result;
use crate::aws::Aws;

/// Each of `members`, and whether it is from `target`.
pub async fn matched(aws: &Aws, members: Vec<Member>, target: &Target) -> Result<Vec<(Member, Match)>> {
    let unsure = members.iter().filter(|member| target.judge(&member.origin, None) == Match::Unknown);
    let described = aws.instances(&unsure.map(|member| member.id.clone()).collect::<Vec<_>>()).await?;
    let judge =
        |it: &Member| target.judge(&it.origin, described.get(&it.id).and_then(|it| it.image.as_deref()));
    Ok(members.into_iter().map(|member| (member.clone(), judge(&member))).collect())
}

/// The same for all that are staying in a group, warm pool included.
pub async fn staying(aws: &Aws, group: &Group, target: &Target) -> Result<Vec<(Member, Match)>> {
    let mut members = [group.members.clone(), aws.warm_pool(group).await?].concat();
    members.retain(|member| member.lifecycle.is_staying());
    matched(aws, members, target).await
}

/// How many of those are not known to be from `target`.
pub async fn count_outdated(aws: &Aws, group: &Group, target: &Target) -> Result<usize> {
    Ok(staying(aws, group, target).await?.iter().filter(|(_, matched)| *matched != Match::Current).count())
}

/// The ECS cluster in which the group's instances are registered, or else the one that is `named`.
pub async fn cluster_of(aws: &Aws, group: &Group, named: Option<String>) -> Result<Option<String>> {
    if group.is_set() {
        return Ok(None);
    }
    let in_service = group.members.iter().filter(|member| member.lifecycle == Lifecycle::InService);
    // A filter has a limited length. A sample from all through the list mixes old and new.
    let sample = in_service.clone().step_by(in_service.count() / 40 + 1);
    let ids: Vec<InstanceId> = sample.map(|member| member.id.clone()).collect();
    let found = if ids.is_empty() { None } else { aws.locate(&ids, named.as_deref()).await? };
    Ok(found.into_iter().flatten().max_by_key(|(_, arns)| arns.len()).map(|(cluster, _)| cluster).or(named))
}
