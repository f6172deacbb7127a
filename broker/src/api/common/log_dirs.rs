//! A log dir is a volume, and goes by the path at which it is mounted.

use std::path::PathBuf;

use crate::volumes::Pool;

pub(crate) fn log_dir(volume: &Pool) -> PathBuf {
    std::path::absolute(volume.root()).unwrap_or_else(|_| volume.root().to_owned())
}
