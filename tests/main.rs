//! Tests of the `tenure` binary, with real processes and real clients. Run `tests/setup` once first.

mod harness;
mod protocol;
