//! What a host offers, or a task takes.

/// An amount of each resource that a host has or a task takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    pub cpu: u32,
    pub memory: u32,
    pub gpu: u32,
    pub interfaces: u32,
}

impl Room {
    pub fn holds(self, other: Room) -> bool {
        self.cpu >= other.cpu
            && self.memory >= other.memory
            && self.gpu >= other.gpu
            && self.interfaces >= other.interfaces
    }

    pub fn combine(self, other: Room, with: fn(u32, u32) -> u32) -> Room {
        Room {
            cpu: with(self.cpu, other.cpu),
            memory: with(self.memory, other.memory),
            gpu: with(self.gpu, other.gpu),
            interfaces: with(self.interfaces, other.interfaces),
        }
    }
}
