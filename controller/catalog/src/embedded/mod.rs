//! The catalog of the embedded platform: files on the volume, in the place of an API server and an operator.

mod contents;
mod file;
mod manifest;
mod rebuild;
mod reconcile;
mod store;

pub use file::FileCatalog;
pub use manifest::Manifest;
pub use reconcile::reconciler;
