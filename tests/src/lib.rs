//! End-to-end tests of changeover.
