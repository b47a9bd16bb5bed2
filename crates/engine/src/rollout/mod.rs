//! Rollouts: the state machine's tasks, the lock, and what operators can ask for.

mod act;
pub(crate) mod aftermath;
mod announce;
pub(crate) mod control;
mod end;
mod gates;
mod inspect;
pub(crate) mod lock;
mod observe;
pub mod orders;
mod plan;
mod preview;
pub(crate) mod sets;
mod state;
pub mod wake;
mod waves;

pub use self::act::act;
pub use self::end::{all_rollouts, past_rollouts};
pub use self::lock::EndedExecution;
pub use self::plan::plan;
pub use self::preview::{Preview, Region};
pub use self::state::{Execution, ExecutionState};
