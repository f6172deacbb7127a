//! Accepts connections until the broker stops.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use super::disconnect::{self, Disconnect};
use super::{Wire, connection};
use crate::security::Listener;

/// How long the requests in flight get, once the broker is stopping.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

/// An accept that fails for want of file descriptors would fail again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

impl Wire {
    /// Serves the Kafka protocol. Once the broker is stopping it answers the requests in flight, and returns.
    pub(crate) async fn serve(
        self: Arc<Self>,
        listeners: Vec<(Arc<Listener>, std::net::TcpListener)>,
    ) -> io::Result<()> {
        let mut accepting = JoinSet::new();
        for (listener, socket) in listeners {
            socket.set_nonblocking(true)?;
            // The standard library's backlog of 128 drops connections when a dead broker's clients all arrive at once.
            let socket = TcpSocket::from_std_stream(OwnedFd::from(socket).into()).listen(4096)?;
            accepting.spawn(accept(self.clone(), listener, socket));
        }
        accepting.join_all().await;
        Ok(())
    }
}

async fn accept(wire: Arc<Wire>, listener: Arc<Listener>, socket: TcpListener) {
    let limit = wire.parts.config.max_connections.get();
    // Logs keep half of the open files, and need more while they are opened, read and written.
    let room = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |files| files / 3);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
                    biased;
                    () = wire.stopping.cancelled() => break,
                    Some(_) = connections.join_next() => {
                        wire.metrics.connections.dec();
                    }
                    accepted = socket.accept() => match accepted {
                        Ok((_, address)) if connections.len() >= limit as usize => {
                            Disconnect::Connections(limit).record(&wire.metrics, address);
                        }
                        Ok((_, address)) if wire.metrics.connections.get().unsigned_abs() >= room => {
                            Disconnect::OpenFiles(room).record(&wire.metrics, address);
                        }
                        Ok((stream, address)) => {
                            wire.metrics.connections.inc();
                            let (wire, listener) = (wire.clone(), listener.clone());
        connections.spawn(async move {
         disconnect::on_panic(&wire.metrics, address, connection::serve(wire.clone(), listener, stream, address)).await;
        });
                        }
                        Err(error) => {
                            tracing::warn!(listener = %listener.name, %error, "cannot accept a connection");
                            tokio::time::sleep(ACCEPT_BACKOFF).await;
                        }
                    },
                }
    }
    drop(socket);
    let _ = tokio::time::timeout(LAST_ANSWERS, async { while connections.join_next().await.is_some() {} }).await;
}
