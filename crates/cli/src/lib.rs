//! The `changeover` command, and the simulation that it shares with the tests.

mod account;
pub mod commands;
mod screen;
pub mod simulation;
mod steering;

/// A simulation builds and drops a tree of values for every call, and the system's allocator takes a
/// quarter of its time. It is set here so that the tests have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
