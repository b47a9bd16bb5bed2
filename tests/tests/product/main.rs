//! Every test that needs the engine and is no scenario file. They share a binary, since each binary links the SDK.

mod draining;
mod faults;
mod rolling;
mod stack;
