//! Replaces EC2 instances without dropping work.
