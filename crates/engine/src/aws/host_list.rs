//! Reading a large cluster again and again, without listing all of it each time.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::time::{LONGEST_STALE, passed};
use changeover_core::{Host, HostStatus, InstanceId};
use jiff::Timestamp;

use super::Aws;
use super::hosts::by_instance;
use crate::Result;

/// A listing of no more than this takes one call anyway.
const PAGE: usize = 100;

pub(super) struct HostList {
    arns: BTreeSet<String>,
    /// When the last full listing began, and when the last of any kind did.
    listed: Timestamp,
    extended: Timestamp,
}

impl Aws {
    /// Every machine in a cluster, as its liveliest registration. All are described afresh.
    pub async fn hosts(&self, cluster: &str) -> Result<BTreeMap<InstanceId, Host>> {
        let (now, known) = (self.now(), self.host_lists.lock().ok().and_then(|mut all| all.remove(cluster)));
        let (filter, mut list) = match known.filter(|it| !passed(it.listed, LONGEST_STALE, now)) {
            Some(known) => {
                // The last listing may have been stale.
                let since = (known.extended - LONGEST_STALE).strftime("%Y-%m-%dT%H:%M:%SZ");
                (Some(format!("registeredAt >= {since}")), HostList { extended: now, ..known })
            }
            None => (None, HostList { arns: BTreeSet::new(), listed: now, extended: now }),
        };
        list.arns.extend(self.host_arns(cluster, filter).await?);
        let hosts = self.describe_hosts(cluster, &Vec::from_iter(list.arns.iter().cloned())).await?;
        hosts
            .iter()
            .filter(|it| it.status == HostStatus::Inactive)
            .for_each(|it| _ = list.arns.remove(&it.arn));
        if let Some(mut all) = self.host_lists.lock().ok().filter(|_| list.arns.len() > PAGE) {
            all.insert(cluster.to_owned(), list);
        }
        Ok(by_instance(hosts))
    }
}
