//! Judging an image by how a service's tasks die on new instances, with the old ones as the control group.

mod life;
mod outage;
mod rate;
mod usual;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::life::{JUST_NOW, Life, Side, VISIBLE, lives, services_to_judge, side_of_other};
use self::rate::Rate;
pub use self::usual::Usual;
use crate::text::counted;
use crate::time::{passed, seconds};
use crate::{Cluster, Host, HostStatus};

/// The chance of so lopsided a count, if the instances made no difference, at which it is believed.
const SURE: f64 = 1e-4;
/// The same for a service that has never run on a new instance, and has not died on an old one.
const SURE_AT_START: f64 = 1e-2;
/// Deaths closer together than this may have one cause, and count once towards "repeatedly".
const APART: SignedDuration = seconds(10);
/// A task that is slow to die cannot die three times in this long, so twice will do.
const TIME_FOR_THREE: SignedDuration = seconds(100);
/// If so many rounds of deaths give no verdict, waiting for another will not.
const MOST_TRIALS: usize = 5;
/// The stretch in which a rise on the old instances is looked for.
const LATELY: SignedDuration = seconds(120);

/// An image on which a service keeps dying, for the cluster's other groups to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedImage {
    pub image: String,
    pub group: String,
    pub reason: String,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
}

impl FailedImage {
    /// Of its record.
    pub fn name(cluster: &str, image: &str) -> String {
        format!("{cluster}:{image}")
    }

    /// The cluster's hosts that run it and take tasks.
    pub fn hosts<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Host> {
        let hosts = cluster.hosts.values().filter(|host| host.status == HostStatus::Active);
        hosts.filter(|host| host.image.as_ref() == Some(&self.image))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Fine,
    /// With its start, if it killed most of the tasks at once.
    Outage(Option<Timestamp>),
    /// It has died only on new instances. With a task running there, it will soon show whether that recurs.
    Suspect {
        is_on_trial: bool,
    },
    /// With the evidence, as a clause.
    Dying(String),
}

/// One service's tasks, and what was known of it before.
pub struct Case<'a> {
    pub service: &'a str,
    pub lives: &'a [Life<'a>],
    pub usual: Usual,
    /// When `usual` was measured.
    pub measured: Timestamp,
    /// Earlier deaths on new instances have been judged already.
    pub since: Timestamp,
    pub is_proved: bool,
    /// The start of an outage that had not ended at the last reading.
    pub outage: Option<Timestamp>,
    pub now: Timestamp,
}

impl Case<'_> {
    pub fn verdict(&self) -> Verdict {
        let outages = outage::find(self.lives, self.outage, self.is_proved, self.usual.deaths > 0);
        if let Some(outage) = outages.iter().find(|outage| outage.end > self.now) {
            return Verdict::Outage(Some(outage.start));
        }
        let lives = outage::without_shared_deaths(&outage::excused(self.lives, &outages));
        let died_on_new = lives.iter().filter(|it| it.side == Side::New && it.death.is_some());
        let mut revisions: Vec<u32> = died_on_new.map(|life| life.revision).collect();
        revisions.sort_unstable();
        revisions.dedup();
        let found = revisions.into_iter().filter_map(|revision| self.on_new(&lives, revision, self.since));
        match found.max_by_key(|verdict| matches!(verdict, Verdict::Dying(_))) {
            Some(verdict) => verdict,
            None if self.rises_on_old(&lives) => Verdict::Outage(None),
            None => Verdict::Fine,
        }
    }

    /// Stopped tasks are visible for an hour, so rates go no further back.
    fn rate<'a>(&self, lives: impl Iterator<Item = &'a Life<'a>>, from: Timestamp, to: Timestamp) -> Rate {
        Rate::of(lives, from.max(self.now - life::VISIBLE), to)
    }

    fn on_new(&self, lives: &[Life], revision: u32, since: Timestamp) -> Option<Verdict> {
        let on = |side: Side| lives.iter().filter(move |it| it.side == side && it.revision == revision);
        let recent = || on(Side::New).filter(|life| life.ended.is_none_or(|at| at >= since));
        let mut dead: Vec<&Life> = recent().filter(|life| life.death.is_some()).collect();
        dead.sort_by_key(|life| life.ended);
        let (first, last) = (recent().map(|life| life.began).min()?.max(since), dead.last()?.death?);

        let mut moments: Vec<Timestamp> = dead.iter().filter_map(|life| life.ended).collect();
        moments.dedup_by(|later, earlier| !passed(*earlier, APART, *later));
        // Old tasks are seldom starting, so they say nothing of a service that fails some of its starts anywhere.
        let oldest = dead.iter().map(|life| life.age(self.now)).max()?;
        let outlives = |life: &&Life| life.age(self.now) > oldest + APART;
        let survivors = recent().filter(outlives).count();
        // Successors that start well on old instances give the new ones no further try, and show that it is no outage.
        let has_fled = !self.is_proved && on(Side::Old).filter(outlives).any(|life| life.began >= last.at);
        let repeatedly =
            has_fled || moments.len() >= if passed(first, TIME_FOR_THREE, self.now) { 2 } else { 3 };

        let (new, meanwhile) =
            (self.rate(on(Side::New), first, self.now), self.rate(on(Side::Old), first, self.now));
        // An outage may have begun just before, and have left the old instances no task to show that it goes on.
        let just_before = self.rate(on(Side::Old), first - outage::MOMENT, first);
        if just_before.deaths >= 2 && !new.is_far_above(just_before) {
            return self.on_new(lives, revision, first + outage::UNCONFIRMED);
        }
        let since_measured = self.rate(on(Side::Old), self.measured, self.now);
        let old = since_measured + self.usual.before(revision, since_measured.deaths == 0);
        let needed = if self.is_proved || old.deaths > 0 { SURE } else { SURE_AT_START };
        let is_clear =
            new.is_far_above(meanwhile) && new.is_far_above(old) && new.chance_against(old) < needed;
        if repeatedly && dead.len() >= survivors + 2 && is_clear {
            let (service, died, others) = (self.service, counted(dead.len(), "task"), meanwhile.deaths);
            return Some(Verdict::Dying(format!(
                "service {service} keeps dying on the new instances: {died} ({last}), against {others} on the old ones"
            )));
        }
        let is_on_trial = recent().any(|life| life.ended.is_none());
        (survivors == 0 && old.deaths == 0 && moments.len() <= MOST_TRIALS)
            .then_some(Verdict::Suspect { is_on_trial })
    }

    fn rises_on_old(&self, lives: &[Life]) -> bool {
        let (old, from) = (|| lives.iter().filter(|life| life.side == Side::Old), self.now - LATELY);
        let lately = self.rate(old(), from.max(self.measured), self.now);
        let earlier = self.rate(old(), self.measured, from) + self.usual.before(self.usual.revision, false);
        lately.deaths >= 3 && lately.is_far_above(earlier) && lately.chance_against(earlier) < SURE
    }
}
