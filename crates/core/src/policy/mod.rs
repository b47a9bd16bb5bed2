//! What a group's owner asks for, read from its `changeover:*` tags.

use jiff::SignedDuration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Roll,
    Drain,
    Off,
}
