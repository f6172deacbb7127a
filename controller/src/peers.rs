//! What the platform knows of other brokers. It is only a hint: brokers run without it.

use tenure_journal::ids::BrokerName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub name: BrokerName,
    /// `HOST:PORT` of its heartbeat server.
    pub control_address: String,
    pub ready: bool,
}

pub trait Peers: Send + Sync {
    /// The latest that is known. It never blocks.
    fn current(&self) -> Vec<Peer>;
}

/// The embedded platform's answer.
#[derive(Clone, Copy, Debug)]
pub struct NoPeers;

impl Peers for NoPeers {
    fn current(&self) -> Vec<Peer> {
        Vec::new()
    }
}
