//! A toy Auto Scaling group whose every move is chosen by the test.

use std::collections::BTreeSet;

use changeover_core::rollout::Action;
use changeover_core::{
    Balancer, Ec2Instance, Ec2Instances, Fleet, Group, InstanceId, Lifecycle, Member, Origin, Override,
    Sizes, Source, Target, TargetHealth, Units,
};
use jiff::Timestamp;

const ZONES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    NeverBoots,
    CrashesTasks,
}

pub struct Instance {
    pub member: Member,
    pub launched: Timestamp,
    pub booted: bool,
    pub flaw: Option<Flaw>,
}

#[derive(Default)]
pub struct World {
    pub sizes: Sizes,
    /// New instances take these in turn.
    pub weights: Vec<u32>,
    pub suspended: BTreeSet<String>,
    pub instances: Vec<Instance>,
    pub image: u32,
    pub flaw: Option<Flaw>,
    pub launched: u32,
    pub now: Timestamp,
}

fn source(image: u32) -> Source {
    Source::Configuration(format!("image-{image}"))
}

impl World {
    pub fn new(sizes: Sizes, weights: &[u32]) -> World {
        let mut world = World { sizes, weights: weights.to_vec(), image: 1, ..World::default() };
        while world.capacity() < sizes.desired {
            world.scale(world.launched as usize);
            world.boot(0);
        }
        world.now += jiff::SignedDuration::from_hours(1);
        world
    }

    pub fn units(&self, test: impl Fn(&Instance) -> bool) -> Units {
        self.instances.iter().filter(|it| test(it)).map(|it| it.member.weight).sum()
    }

    pub fn capacity(&self) -> Units {
        self.units(|it| it.member.lifecycle.is_capacity())
    }

    pub fn is_outdated(&self, instance: &Instance) -> bool {
        instance.member.origin.source != Some(source(self.image))
    }

    /// Whether Auto Scaling may terminate this instance of its own accord.
    fn is_excess(&self, instance: &Instance) -> bool {
        instance.member.lifecycle.is_capacity()
            && self.capacity() >= self.sizes.desired + instance.member.weight
            && !self.suspended.contains("Terminate")
    }

    pub fn would_scale_in(&self) -> bool {
        self.instances.iter().any(|it| self.is_excess(it))
    }

    pub fn pick(&self, pick: usize, test: impl Fn(&Instance) -> bool) -> Option<usize> {
        let found: Vec<usize> = (0..self.instances.len()).filter(|at| test(&self.instances[*at])).collect();
        found.get(pick.checked_rem(found.len())?).copied()
    }

    /// Launches into an emptiest zone, or scales in whatever it likes.
    pub fn scale(&mut self, pick: usize) {
        if let Some(at) = self.pick(pick, |it| self.is_excess(it)) {
            self.instances[at].member.lifecycle = Lifecycle::TerminatingWait;
        } else if self.capacity() < self.sizes.desired && !self.suspended.contains("Launch") {
            let fullness =
                |zone: &&&str| self.units(|it| it.member.lifecycle.is_capacity() && it.member.zone == **zone);
            let zone = ZONES.iter().cycle().skip(pick % 3).take(3).min_by_key(fullness).unwrap();
            self.launched += 1;
            let member = Member {
                id: InstanceId(format!("i-{}", self.launched)),
                zone: zone.to_string(),
                weight: Units(self.weights[self.launched as usize % self.weights.len()]),
                lifecycle: Lifecycle::InService,
                busy: false,
                healthy: true,
                protected: false,
                origin: Origin { source: Some(source(self.image)), instance_type: "m5.large".into() },
                gate: None,
            };
            self.instances.push(Instance { member, launched: self.now, booted: false, flaw: self.flaw });
        }
    }

    pub fn terminate_any(&mut self, pick: usize) {
        if let Some(at) = self.pick(pick, |it| it.member.lifecycle.is_capacity()) {
            self.instances[at].member.lifecycle = Lifecycle::TerminatingWait;
        }
    }

    pub fn boot(&mut self, pick: usize) {
        if let Some(at) = self.pick(pick, |it| !it.booted && it.flaw != Some(Flaw::NeverBoots)) {
            self.instances[at].booted = true;
        }
    }

    /// The group is behind one target group, in which an instance is healthy once it has booted.
    pub fn fleet(&self) -> Fleet {
        let balancer = Balancer::TargetGroup("web".into());
        let group = Group {
            name: "web".into(),
            sizes: self.sizes,
            suspended: self.suspended.clone(),
            zones: ZONES.map(String::from).into(),
            balancers: vec![balancer.clone()],
            members: self.instances.iter().map(|it| it.member.clone()).collect(),
            ..Group::default()
        };
        let line = |it: &u32| Override {
            instance_type: None,
            weight: Some(it.to_string()),
            source: source(self.image),
        };
        let overrides = (self.weights != [1]).then(|| self.weights.iter().map(line).collect());
        let mut fleet =
            Fleet { group, target: Target { base: source(self.image), overrides }, ..Fleet::default() };
        let health = |it: &Instance| TargetHealth {
            port: None,
            state: if it.booted { "healthy" } else { "initial" }.into(),
        };
        let targets = self.instances.iter().map(|it| (it.member.id.0.clone(), vec![health(it)]));
        fleet.evidence.balancers.insert(balancer, Ok(targets.collect()));
        fleet
    }

    pub fn described(&self) -> Ec2Instances {
        let described = |it: &Instance| Ec2Instance { launched: Some(it.launched), ..Ec2Instance::default() };
        self.instances.iter().map(|it| (it.member.id.clone(), described(it))).collect()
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
                let weight = self.move_to(instances, Lifecycle::TerminatingWait);
                assert!(!decrement || self.sizes.desired.take(weight));
            }
            Action::EnterStandby(instances) => {
                let weight = self.move_to(instances, Lifecycle::Standby);
                assert!(self.sizes.desired.take(weight));
            }
            Action::ExitStandby(instances) => {
                self.sizes.desired = self.sizes.desired + self.move_to(instances, Lifecycle::InService);
            }
            Action::Drain(..) | Action::Empty(_) | Action::Undrain(_) => {}
            other => panic!("this group has no use for {other:?}"),
        }
        let Sizes { min, desired, max } = self.sizes;
        assert!(min <= desired && desired <= max, "{action:?} gives {:?}", self.sizes);
    }

    fn move_to(&mut self, ids: &[InstanceId], lifecycle: Lifecycle) -> Units {
        for instance in self.instances.iter_mut().filter(|it| ids.contains(&it.member.id)) {
            assert!(!instance.member.lifecycle.is_leaving(), "{} is terminated twice", instance.member.id);
            instance.member.lifecycle = lifecycle;
        }
        self.units(|it| ids.contains(&it.member.id))
    }
}
