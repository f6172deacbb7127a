//! The reasons for ending a connection.

use std::io;
use std::net::SocketAddr;

use bytesize::ByteSize;

use super::Wire;
use crate::api::Unanswered;
use crate::security::SessionEnd;

/// Why the broker ends a connection. The protocol has no way to tell the client, so it is logged and counted.
#[derive(Debug, thiserror::Error)]
pub(super) enum Disconnect {
    #[error("the listener has {0} connections already (api.max_connections)")]
    Connections(u32),
    #[error("the broker has {0} connections already, a third of its limit on open files (ulimit -Hn)")]
    OpenFiles(u64),
    #[error("a request of {size} bytes is over the limit of {limit} (api.max_request_size)")]
    TooLarge { size: u32, limit: ByteSize },
    #[error("the client is speaking TLS to a listener that has none")]
    Tls,
    #[error("the client is speaking HTTP to the Kafka port")]
    Http,
    #[error("{api} version {version} is not supported")]
    Unsupported { api: String, version: i16 },
    #[error("the client sent no request for too long (api.idle_timeout)")]
    Idle,
    #[error("a request or an answer took too long to transfer (api.transfer_timeout)")]
    Slow,
    #[error("a slow transfer held memory while there was none left (api.memory_in_flight)")]
    Memory,
    #[error("it was logged in as {principal:?}, and {ending}")]
    SessionEnded { principal: String, ending: SessionEnd },
    #[error(transparent)]
    Unanswered(#[from] Unanswered),
    #[error(transparent)]
    Gone(#[from] io::Error),
}

impl Disconnect {
    pub(super) fn record(&self, wire: &Wire, client: SocketAddr) {
        let reason = match self {
            Self::Gone(_) | Self::Idle => return tracing::debug!(%client, "connection closed: {self}"),
            Self::Connections(_) | Self::OpenFiles(_) => "connections",
            Self::TooLarge { .. } => "request_size",
            Self::Tls | Self::Http | Self::Unanswered(Unanswered::Malformed(_)) => "malformed",
            Self::Unsupported { .. } => "unsupported",
            Self::Slow => "slow",
            Self::Memory => "memory",
            Self::SessionEnded { .. } => "session_ended",
            Self::Unanswered(Unanswered::Failed) => "unacknowledged_error",
            Self::Unanswered(Unanswered::Unencodable(_)) => "internal",
        };
        // A client that reconnects in a loop must not fill the log.
        let count = wire.metrics.refused(reason);
        if count <= 20 || count.is_multiple_of(100) {
            tracing::warn!(%client, count, "connection closed: {self}");
        }
    }
}
