//! What a deployment tool needs: whether a change has reached a group, and removing changeover.

mod removal;
mod resource;
mod standing;
mod vigil;

pub use removal::Removal;
pub use resource::{Kind, Pending};
pub use standing::{Standing, State};
pub use vigil::Vigil;
