//! Partitions on the fenced log.
