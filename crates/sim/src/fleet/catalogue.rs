//! The instance types that the simulated Region offers.

const FAMILIES: &[&str] = &[
    "c4", "c5", "c5a", "c5d", "c6a", "c6g", "c6gd", "c6i", "c6id", "c7a", "c7g", "c7i", "m4", "m5", "m5a",
    "m5d", "m6a", "m6g", "m6gd", "m6i", "m6id", "m7a", "m7g", "m7i", "r4", "r5", "r5a", "r5d", "r6a", "r6g",
    "r6gd", "r6i", "r6id", "r7a", "r7g", "r7i", "t2", "t3", "t3a", "t4g",
];
const BURSTABLE_SIZES: &[&str] = &["nano", "micro", "small", "medium", "large", "xlarge", "2xlarge"];
const SIZES: &[&str] = &["large", "xlarge", "2xlarge", "4xlarge"];

#[derive(Clone, Copy)]
pub(crate) struct InstanceType<'a> {
    family: &'a str,
    size: &'a str,
}

impl<'a> InstanceType<'a> {
    pub fn named(name: &'a str) -> Option<Self> {
        let (family, size) = name.split_once('.')?;
        let sizes = if family.starts_with('t') { BURSTABLE_SIZES } else { SIZES };
        (FAMILIES.contains(&family) && sizes.contains(&size)).then_some(Self { family, size })
    }

    /// A group may name a type from outside the catalogue, which then behaves like this one.
    pub fn or_usual(name: &'a str) -> Self {
        Self::named(name).unwrap_or(Self { family: "m5", size: "large" })
    }

    pub fn architecture(self) -> &'static str {
        if self.family.contains('g') { "arm64" } else { "x86_64" }
    }

    /// Nitro types need the ENA and NVMe drivers.
    pub fn is_nitro(self) -> bool {
        !matches!(self.family, "t2" | "c4" | "m4" | "r4")
    }

    pub fn vcpus(self) -> u32 {
        match self.size {
            "xlarge" => 4,
            "2xlarge" => 8,
            "4xlarge" => 16,
            _ => 2,
        }
    }

    pub fn has_instance_store(self) -> bool {
        self.family.ends_with('d')
    }

    pub fn network_interfaces(self) -> u32 {
        match (self.family, self.size) {
            (_, "nano" | "micro") | ("t3a", "small") | ("m4", "large") => 2,
            ("t2", _) | (_, "small" | "medium" | "large") => 3,
            (_, "xlarge" | "2xlarge") => 4,
            _ => 8,
        }
    }

    /// How many tasks in the awsvpc network mode fit. The host takes one interface for itself.
    pub fn awsvpc_tasks(self, trunking: bool) -> u32 {
        match (trunking, self.size) {
            (true, "large") => 10,
            (true, "xlarge") => 20,
            (true, "2xlarge") => 40,
            (true, "4xlarge") => 60,
            _ => self.network_interfaces() - 1,
        }
    }
}
