//! Loopback ports that no other test gets, in this process or another, even while their broker is down.

use std::net::{TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

const BLOCK: u16 = 64;

/// Below the ports that the kernel gives to outgoing connections.
const PORTS: Range<u16> = 12_032..32_000;

/// A process owns a block for as long as it holds the UDP port of the block's first number.
struct Owned {
    claims: Vec<UdpSocket>,
    unused: Range<u16>,
}

static OWNED: Mutex<Owned> = Mutex::new(Owned { claims: Vec::new(), unused: 0..0 });

pub(crate) fn free_port() -> u16 {
    free_ports(1)
}

/// The first of `count` consecutive ports.
pub(crate) fn free_ports(count: u16) -> u16 {
    assert!(count <= BLOCK);
    let mut owned = OWNED.lock().expect("the port table");
    if owned.unused.len() < count.into() {
        let (claim, block) = PORTS.step_by(BLOCK.into()).find_map(claim_block).expect("a block of free ports");
        owned.claims.push(claim);
        owned.unused = block;
    }
    owned.unused.start += count;
    owned.unused.start - count
}

fn claim_block(first: u16) -> Option<(UdpSocket, Range<u16>)> {
    let claim = UdpSocket::bind(("127.0.0.1", first)).ok()?;
    let block = first..first + BLOCK;
    block.clone().all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()).then_some((claim, block))
}
