//! The Lambda functions of changeover.
