//! Reading whether plain instances can change type without losing anything.

use std::collections::BTreeMap;

use changeover_core::set::{RetypeFacts, refusal};
use changeover_core::{Ec2Instance, InstanceId};

use crate::aws::Aws;
use crate::{Result, each};

pub async fn refusals(
    aws: &Aws,
    changes: Vec<(&Ec2Instance, String)>,
) -> Result<BTreeMap<InstanceId, String>> {
    let found = each(changes.into_iter().map(async |(instance, to)| {
        let (id, wanted) = (&instance.id, aws.instance_type(&to).await?);
        let facts = RetypeFacts {
            present: aws.instance_type(&instance.instance_type).await?,
            is_offered: wanted.is_some() && aws.is_offered(&to, &instance.zone).await?,
            wanted,
            has_stop_protection: aws.has_stop_protection(id).await?,
            cluster: aws
                .locate(std::slice::from_ref(id), None)
                .await?
                .and_then(|mut found| Some(found.pop()?.0)),
        };
        Ok(refusal(instance, &to, &facts).map(|why| (id.clone(), why)))
    }));
    Ok(found.await?.into_iter().flatten().collect())
}
