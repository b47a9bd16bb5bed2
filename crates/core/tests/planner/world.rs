//! A toy Auto Scaling group whose every move is chosen by the test.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::fleet::{Fleet, Gate, InstanceId, Member, Phase, Sizes};
use changeover_core::launch::{Origin, Source, Target};
use changeover_core::rollout::{Action, Facts};
use jiff::Timestamp;

const ZONES: [&str; 3] = ["a", "b", "c"];

pub struct Instance {
    pub member: Member,
    pub launched: Timestamp,
    pub flawed: bool,
}

pub struct World {
    pub sizes: Sizes,
    pub suspended: BTreeSet<String>,
    pub instances: Vec<Instance>,
    pub image: u32,
    pub flawed: bool,
    pub launched: u32,
    pub now: Timestamp,
}

fn source(image: u32) -> Source {
    Source::Configuration(format!("image-{image}"))
}

impl World {
    pub fn new(sizes: Sizes) -> World {
        let (suspended, instances, now) = (BTreeSet::new(), Vec::new(), Timestamp::UNIX_EPOCH);
        let mut world = World { sizes, suspended, instances, image: 1, flawed: false, launched: 0, now };
        for pick in 0..sizes.desired as usize {
            world.scale(pick);
            world.boot(0);
        }
        world.now += jiff::SignedDuration::from_hours(1);
        world
    }

    pub fn count(&self, test: impl Fn(&Member) -> bool) -> u32 {
        self.instances.iter().filter(|it| test(&it.member)).count() as u32
    }

    pub fn capacity(&self) -> u32 {
        self.count(|it| it.phase.is_capacity())
    }

    pub fn serving(&self) -> u32 {
        self.count(|it| it.phase == Phase::InService && it.gate.is_none())
    }

    pub fn draining(&self) -> u32 {
        self.count(|it| it.phase.is_leaving())
    }

    pub fn outdated(&self) -> u32 {
        self.count(|it| it.origin.source != Some(source(self.image)))
    }

    fn pick(&mut self, pick: usize, test: impl Fn(&Instance) -> bool) -> Option<&mut Instance> {
        let count = self.instances.iter().filter(|it| test(it)).count();
        self.instances.iter_mut().filter(|it| test(it)).nth(pick.checked_rem(count)?)
    }

    /// Launches into an emptiest zone, or scales in whatever it likes.
    pub fn scale(&mut self, pick: usize) {
        if self.capacity() > self.sizes.desired {
            self.terminate_any(pick);
        } else if self.capacity() < self.sizes.desired && !self.suspended.contains("Launch") {
            let zones = ZONES.iter().cycle().skip(pick % 3).take(3);
            let zone = zones
                .min_by_key(|zone| self.count(|it| it.phase.is_capacity() && it.zone == **zone))
                .unwrap();
            self.launched += 1;
            let member = Member {
                id: InstanceId(format!("i-{}", self.launched)),
                zone: zone.to_string(),
                weight: 1,
                phase: Phase::InService,
                healthy: true,
                protected: false,
                origin: Origin { source: Some(source(self.image)), instance_type: "m5.large".into() },
                gate: Some(Gate::Balancer { name: "web".into(), state: "initial".into() }),
            };
            self.instances.push(Instance { member, launched: self.now, flawed: self.flawed });
        }
    }

    pub fn terminate_any(&mut self, pick: usize) {
        self.pick(pick, |it| it.member.phase.is_capacity())
            .into_iter()
            .for_each(|it| it.member.phase = Phase::Hooked);
    }

    pub fn boot(&mut self, pick: usize) {
        self.pick(pick, |it| it.member.gate.is_some() && !it.flawed)
            .into_iter()
            .for_each(|it| it.member.gate = None);
    }

    pub fn release(&mut self, pick: usize) {
        let gone = self.pick(pick, |it| it.member.phase.is_leaving()).map(|it| it.member.id.clone());
        self.instances.retain(|it| Some(&it.member.id) != gone.as_ref());
    }

    pub fn fleet(&self) -> Fleet {
        let members = self.instances.iter().map(|it| it.member.clone()).collect();
        let fleet = Fleet::new(self.sizes, Target::of(source(self.image)), members);
        Fleet {
            suspended: self.suspended.clone(),
            zones: ZONES.map(String::from).into(),
            has_balancers: true,
            ..fleet
        }
    }

    pub fn facts(&self) -> BTreeMap<InstanceId, Facts> {
        let facts =
            |it: &Instance| (it.member.id.clone(), Facts { launched: Some(it.launched), ..Facts::default() });
        self.instances.iter().map(facts).collect()
    }

    /// Panics where Auto Scaling would refuse.
    pub fn perform(&mut self, action: &Action) {
        match action {
            Action::Resize { from, to } => {
                assert_eq!(*from, self.sizes, "the plan rests on other sizes");
                self.sizes = *to;
            }
            Action::Suspend(processes) => self.suspended.extend(processes.iter().cloned()),
            Action::Resume(processes) => self.suspended.retain(|it| !processes.contains(it)),
            Action::Terminate { instances, decrement } => {
                self.move_to(instances, Phase::Hooked);
                self.sizes.desired -= if *decrement { instances.len() as u32 } else { 0 };
            }
            Action::EnterStandby(instances) => {
                self.move_to(instances, Phase::Standby);
                self.sizes.desired -= instances.len() as u32;
            }
            Action::ExitStandby(instances) => {
                self.move_to(instances, Phase::InService);
                self.sizes.desired += instances.len() as u32;
            }
            Action::Undrain(_) => {}
            other => panic!("a group without ECS has no use for {other:?}"),
        }
        assert!(
            (self.sizes.min..=self.sizes.max).contains(&self.sizes.desired),
            "{action:?} gives {:?}",
            self.sizes
        );
    }

    fn move_to(&mut self, ids: &[InstanceId], phase: Phase) {
        for instance in self.instances.iter_mut().filter(|it| ids.contains(&it.member.id)) {
            assert!(!instance.member.phase.is_leaving(), "{} is terminated twice", instance.member.id);
            instance.member.phase = phase;
        }
    }
}
