//! A simulated AWS on a virtual clock.
