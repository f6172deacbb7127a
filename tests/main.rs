//! Tests of the `tenure` binary, with real processes and real clients. Run `tests/setup` once first.

mod groups;
mod harness;
mod logs;
mod matrix;
mod protocol;
mod security;
