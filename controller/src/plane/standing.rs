//! Whether a broker may act for the cluster at all.

use std::path::PathBuf;

use crate::landmark::WrongVolume;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It has yet to learn whether the living brokers share its volume.
    #[default]
    Asking,
    Member,
    /// It must stop.
    Excluded(Exclusion),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exclusion {
    #[error(
        "{0} is not the volume of the broker at {peer}, which cannot see a file just made there: one is a copy of the \
         other\nTo join that cluster, mount its own volume. To make this copy a cluster of its own, run `tenure recover \
         --restored --yes --data {0}`.",
        root.display()
    )]
    Copy { root: PathBuf, peer: String },
    #[error(
        "the broker at {peer} is of this cluster, but {0} does not have its secret\n\
         If that is a copy or a backup, `tenure recover --restored --yes --data {0}` makes it a cluster of its own. If you \
         have removed the secret to replace it, stop every broker before you start any.",
        root.display()
    )]
    OtherSecret { root: PathBuf, peer: String },
    #[error(transparent)]
    WrongVolume(WrongVolume),
    #[error(
        "this volume has been recovered, but the Lease is held by a broker of another cluster, at {holder}\n\
         Stop that cluster, or start this one in a namespace of its own."
    )]
    LeaseInUse { holder: String },
}
