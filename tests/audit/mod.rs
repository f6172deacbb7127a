//! The audit commands.
