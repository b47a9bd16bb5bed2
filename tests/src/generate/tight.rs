//! Clusters that are 80 to 100% full, of tasks that differ in size and in where they may go.

use super::Draft;

/// The CPU and memory that each instance offers.
const HOST: [u32; 2] = [4096, 8192];
const DAEMON: [u32; 2] = [64, 128];
const JOB: [u32; 2] = [256, 512];

/// How many `awsvpc` tasks the smallest of the instance types can run.
const INTERFACES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Anywhere,
    Port(u32),
    DistinctInstance,
    Interface,
}

struct Replica {
    needs: [u32; 2],
    rule: Rule,
    count: u32,
}

impl Replica {
    fn fits(&self, own: usize, free: [u32; 2], beside: &[(usize, Rule)]) -> bool {
        let alike = beside.iter().filter(|(_, rule)| *rule == self.rule).count();
        let is_allowed = match self.rule {
            Rule::Anywhere => true,
            Rule::Port(_) => alike == 0,
            Rule::DistinctInstance => beside.iter().all(|(other, _)| *other != own),
            Rule::Interface => alike < INTERFACES,
        };
        is_allowed && self.needs[0] <= free[0] && self.needs[1] <= free[1]
    }
}

struct Layout {
    replicas: Vec<Replica>,
    percent_full: u32,
    has_daemon: bool,
    /// The instances that run a standalone task.
    jobs: Vec<String>,
}

impl Draft {
    pub(super) fn tight(&mut self) {
        let groups = &["web", "batch", "spare"][..self.pick(&[1, 1, 1, 1, 2, 2, 3])];
        let most = self.pick(&[8, 16, 30]) / groups.len() as u32;
        let mut layout = Layout {
            replicas: (0..self.rng.u32(2..=12)).map(|_| self.replica()).collect(),
            percent_full: self.rng.u32(80..=100),
            has_daemon: self.daemon(),
            jobs: Vec::new(),
        };
        let mut may_be_stuck = false;
        for name in groups {
            let size = self.rng.u32(2..=most);
            may_be_stuck |= self.full_group(name, size, &mut layout);
        }
        let replicas = layout.replicas.iter().enumerate().filter(|(_, it)| it.count > 0);
        let replicas: Vec<(String, &Replica)> = replicas.map(|(at, it)| (format!("app-{at}"), it)).collect();
        replicas.iter().for_each(|(name, replica)| self.tight_service(name, replica));
        for instance in &layout.jobs {
            self.table("[[task]]");
            self.say("family", "export");
            self.say("on", instance);
            self.say_one_of("runs", &["8m", "45m"]);
        }
        let victim = format!("crashes:{}", replicas[self.rng.usize(..replicas.len())].0);
        let flaw = self.chance(20).then(|| self.pick(&["no-agent", "no-capacity", &victim]));
        for name in groups {
            self.event(60, "update-launch");
            self.say("group", name);
            self.say("image", "next");
            flaw.into_iter().for_each(|flaw| self.say("flaw", flaw));
        }
        if may_be_stuck {
            groups.iter().for_each(|name| self.command(4 * 3600, &format!("abort {name}")));
        }
        self.faults(35);
        self.begin_expectations();
        self.expect("tasks.killed", 0);
        self.expect_whole(&Vec::from_iter(replicas.iter().map(|(name, it)| (name.as_str(), it.count))));
        for (at, name) in groups.iter().enumerate().filter(|_| flaw.is_none() && !may_be_stuck) {
            self.expect(&format!("rollouts.{at}.outcome"), "\"succeeded\"");
            self.expect(&format!("groups.{name}.originals"), 0);
        }
    }

    fn replica(&mut self) -> Replica {
        let rule = match self.rng.u32(..10) {
            0 | 1 => Rule::Port(self.pick(&[8080, 9090])),
            2 => Rule::DistinctInstance,
            3 | 4 => Rule::Interface,
            _ => Rule::Anywhere,
        };
        Replica { needs: [128 << self.rng.u32(..5), 256 << self.rng.u32(..5)], rule, count: 0 }
    }

    /// Returns whether it may add no instance, so that its rollout may wait for good.
    fn full_group(&mut self, name: &str, size: u32, layout: &mut Layout) -> bool {
        self.table("[[group]]");
        self.say("name", name);
        self.say("cluster", "prod");
        self.set("cpu", HOST[0]);
        self.set("memory", HOST[1]);
        self.set_within("zones", 1..=3);
        self.say_one_of("type", &["m5.xlarge", "m5.4xlarge"]);
        self.say_one_of("boot", &["45s", "90s", "40s..4m"]);
        let kind = self.rng.u32(..10);
        match kind {
            0 => self.set("weights", "[1, 2]"),
            1 => self.set("warm-pool", "{ size = 2, reuse = true }"),
            2 | 3 => {
                self.set("capacity-provider", true);
                self.set("min", 1);
                self.set("max", 2 * size);
            }
            _ => {}
        }
        let weights = Vec::from_iter((0..size).map(|at| (kind == 0).then_some(1 + at % 2)));
        self.set("desired", weights.iter().map(|it| it.unwrap_or(1)).sum::<u32>());
        if self.chance(15) {
            self.set("hook", r#"[{ name = "bootstrap", on = "launch", completes-after = "20s..4m" }]"#);
        }
        let strategy =
            self.pick(&["rolling", "rolling", "rolling", "rolling", "rolling", "blue-green", "stateful"]);
        self.table("[group.tags]");
        self.say("\"changeover:mode\"", "roll");
        self.say("\"changeover:strategy\"", strategy);
        if strategy == "rolling" && self.chance(70) {
            self.say_one_of("\"changeover:batch\"", &["1", "2", "4", "50%"]);
        }
        for (at, weight) in weights.into_iter().enumerate() {
            self.full_instance(format!("{name}/{}", at + 1), weight, layout);
        }
        strategy == "stateful"
    }

    /// All instances are simulated alike, so the lighter of two weights is filled half as far.
    fn full_instance(&mut self, name: String, weight: Option<u32>, layout: &mut Layout) {
        let less = |free: [u32; 2], needs: [u32; 2]| [free[0] - needs[0], free[1] - needs[1]];
        let mut free = if layout.has_daemon { less(HOST, DAEMON) } else { HOST };
        if self.chance(5) {
            free = less(free, JOB);
            layout.jobs.push(name);
        }
        let (percent, mut tasks) = (layout.percent_full * weight.unwrap_or(2) / 2, Vec::new());
        while (0..2).all(|at| (HOST[at] - free[at]) * 100 < HOST[at] * percent) {
            let all = layout.replicas.iter_mut().enumerate();
            let fitting: Vec<_> = all.filter(|(at, it)| it.fits(*at, free, &tasks)).collect();
            let Some((at, replica)) = self.rng.choice(fitting) else { break };
            (free, replica.count) = (less(free, replica.needs), replica.count + 1);
            tasks.push((at, replica.rule));
        }
        self.table("[[group.instance]]");
        weight.into_iter().for_each(|weight| self.set("weight", weight));
        tasks.sort_by_key(|(at, _)| *at);
        for same in tasks.chunk_by(|one, other| one.0 == other.0) {
            self.set(&format!("tasks.app-{}", same[0].0), same.len());
        }
    }

    fn tight_service(&mut self, name: &str, replica: &Replica) {
        self.table("[[service]]");
        self.say("name", name);
        self.say("cluster", "prod");
        self.set("count", replica.count);
        self.set("cpu", replica.needs[0]);
        self.set("memory", replica.needs[1]);
        match replica.rule {
            Rule::Anywhere => {}
            Rule::Port(port) => self.set("host-port", port),
            Rule::DistinctInstance => self.set("distinct-instance", true),
            Rule::Interface => self.set("awsvpc", true),
        }
        self.say_one_of("placement", &["spread", "binpack", "zone"]);
        self.say_one_of("start", &["5s", "20s", "10s..90s"]);
        self.deregistration(&["0s", "30s", "2m"]);
        // The last two would let no task of a service of one move.
        let limits = [(100, 200), (100, 200), (50, 200), (0, 200), (0, 100), (100, 150), (50, 100)];
        let (least, most) = self.pick(&limits[..if replica.count == 1 { 5 } else { 7 }]);
        self.set("min-healthy", least);
        self.set("max-percent", most);
        if self.chance(5) {
            self.say_one_of("protected", &["12m", "35m"]);
        }
    }
}
