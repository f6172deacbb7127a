//! The heartbeat transport: gRPC over tonic, between brokers that can all read one secret on the volume.

mod client;
mod server;
mod wire;

use std::fmt;

use subtle::ConstantTimeEq;
use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, Layout, LogError};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};

pub use client::{GrpcNetwork, probe};

const SECRET_HEADER: &str = "tenure-secret";
const MAX_MESSAGE_LEN: usize = 64 << 20;

/// Shows that a caller can read the volume.
#[derive(Clone)]
pub struct Secret(AsciiMetadataValue);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Secret {
    /// Reads the cluster's secret, which the first broker to start creates.
    pub fn obtain(volume: &dyn Volume, layout: &Layout) -> Result<Self, LogError> {
        let (folder, path) = (layout.cluster(), layout.cluster().join("secret"));
        let bytes = match volume.read(&path) {
            Err(error) if error.is_not_found() => {
                volume.create_folder(&folder).during("create", &folder)?;
                let fresh = format!("{}{}\n", volume.random_id().simple(), volume.random_id().simple());
                volume.publish(&path, Access::CreatePrivate, fresh.as_bytes())?;
                volume.read(&path)
            }
            read => read,
        }?;
        let value = AsciiMetadataValue::try_from(bytes.trim_ascii()).ok().filter(|value| value.len() >= 32);
        let mut value = value
            .ok_or_else(|| LogError::damaged(&path, 0, "it is not a secret; delete it, and restart every broker"))?;
        value.set_sensitive(true);
        Ok(Self(value))
    }

    fn sign<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert(SECRET_HEADER, self.0.clone());
        request
    }

    fn is_in(&self, metadata: &MetadataMap) -> bool {
        metadata.get(SECRET_HEADER).is_some_and(|given| given.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}
