//! KafkaUser resources, and the two files that brokers read in their place.
//!
//! [`UserSpec`] is what people write. A [`Reconciler`] turns a complete list of them, with passwords from
//! [`Secrets`], into [`files`]. Brokers read only those files, so logins need neither the operator nor the catalog.

pub mod acl;
pub mod files;
mod reconcile;
pub mod scram;
mod secrets;
mod spec;

pub use reconcile::{Reconciler, UserObject, UserStatus};
pub(crate) use secrets::FileSecrets;
pub use secrets::{PASSWORD_KEY, Secrets};
pub use spec::{AuthenticationKind, SecretMetadata, UserSpec};
