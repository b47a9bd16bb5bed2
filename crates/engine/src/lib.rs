//! Observes AWS, asks the core what to do, acts and records.
