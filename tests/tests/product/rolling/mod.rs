//! Rollouts, where one scenario file is not enough.

mod batches;
mod flaws;
mod long;
mod repoint;
mod retypes;
