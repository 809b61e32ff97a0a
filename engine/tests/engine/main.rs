//! The engine through its public interface.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod contract;
mod custom_driver;
mod diagnostics;
mod files;
mod load;
mod scenarios;
mod steps;
mod stored;
mod support;
