//! The reasons for ending a connection.

use std::io;
use std::net::SocketAddr;

use bytesize::ByteSize;

use super::metrics::RequestMetrics;
use crate::api::Unanswered;
use crate::panics::{self, Panicked};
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
    #[error("there is no memory left for a large answer (api.memory_in_flight)")]
    NoMemory,
    #[error("it was logged in as {principal:?}, and {ending}")]
    SessionEnded { principal: String, ending: SessionEnd },
    #[error(transparent)]
    Unanswered(#[from] Unanswered),
    #[error(transparent)]
    Panicked(Panicked),
    #[error(transparent)]
    Gone(#[from] io::Error),
}

impl Disconnect {
    pub(super) fn record(&self, metrics: &RequestMetrics, client: SocketAddr) {
        let reason = match self {
            Self::Gone(_) | Self::Idle => return tracing::debug!(%client, "connection closed: {self}"),
            Self::Connections(_) | Self::OpenFiles(_) => "connections",
            Self::TooLarge { .. } => "request_size",
            Self::Tls | Self::Http | Self::Unanswered(Unanswered::Malformed(_)) => "malformed",
            Self::Unsupported { .. } => "unsupported",
            Self::Slow => "slow",
            Self::Memory | Self::NoMemory => "memory",
            Self::SessionEnded { .. } => "session_ended",
            Self::Unanswered(Unanswered::Failed) => "unacknowledged_error",
            Self::Unanswered(Unanswered::Unencodable(_)) | Self::Panicked(_) => "internal",
        };
        // A client that reconnects in a loop must not fill the log.
        let count = metrics.refused(reason);
        if count <= 20 || count.is_multiple_of(100) {
            tracing::warn!(%client, count, "connection closed: {self}");
        }
    }
}

/// Serves a connection so that a panic closes it, and nothing else. The client would retry on each heir in turn.
pub(super) async fn on_panic(metrics: &RequestMetrics, client: SocketAddr, connection: impl Future<Output = ()>) {
    if let Err(panicked) = panics::contain(connection).await {
        Disconnect::Panicked(panicked).record(metrics, client);
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::registry::Registry;
    use tokio::io::AsyncReadExt;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::api::Memory;

    #[tokio::test]
    async fn a_panic_in_a_request_closes_its_connection_frees_its_memory_and_is_counted() {
        let (mut registry, memory) = (Registry::default(), Memory::new(100));
        let metrics = RequestMetrics::new(&mut registry, memory.gauge());
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(socket.local_addr().unwrap()).await.unwrap();
        let (stream, address) = socket.accept().await.unwrap();
        let connection = async {
            let (_stream, mut request) = (stream, memory.reservation());
            request.grow(10).await;
            panics::off_thread(|| panic!("in a handler")).await
        };
        on_panic(&metrics, address, connection).await;

        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(memory.gauge().get(), 0);
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &registry).unwrap();
        assert!(page.contains("connections_refused_total{reason=\"internal\"} 1"), "{page}");
    }
}
