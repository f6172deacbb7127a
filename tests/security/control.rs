//! The control port.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::harness::{Cluster, files, run, tool};

#[test]
fn whoever_has_a_dead_brokers_address_is_offered_only_a_tls_handshake() {
    let mut cluster = Cluster::start(1);
    cluster[0].kill();
    let squatter = TcpListener::bind(("127.0.0.1", cluster[0].control_port)).unwrap();
    cluster[0].control_port = crate::harness::free_port();
    cluster[0].spawn();

    let (mut wire, mut sent) = (squatter.accept().unwrap().0, Vec::new());
    wire.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    let _ = wire.read_to_end(&mut sent);
    drop(squatter);
    assert_eq!(sent[..2], [0x16, 3], "a TLS handshake record");
    let secret = std::fs::read_to_string(cluster.data.join("__cluster/secret")).unwrap();
    assert!(secret.lines().all(|line| !String::from_utf8_lossy(&sent).contains(line)));
    cluster[0].wait_ready();
}

#[test]
fn the_control_port_serves_nobody_who_lacks_the_secret() {
    let cluster = Cluster::start(1);
    let (address, journal) =
        (format!("127.0.0.1:{}", cluster[0].control_port), files(&cluster.data.join("__cluster/journal")));
    let (mut wire, mut answer) = (TcpStream::connect(&address).unwrap(), Vec::new());
    wire.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    let _ = wire.read_to_end(&mut answer);
    assert_eq!(answer[0], 0x15, "a TLS alert");

    let own = rcgen::generate_simple_self_signed(["tenure".to_owned()]).unwrap();
    let pem = cluster.scratch().join("own.pem");
    std::fs::write(&pem, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    for identity in [vec![], vec!["-cert", pem.to_str().unwrap()]] {
        let said = run(tool("openssl").args(["s_client", "-ign_eof", "-connect", &address]).args(identity)).failure();
        assert!(said.contains("alert"), "{said}");
    }
    assert!(files(&cluster.data.join("__cluster/journal")).keys().eq(journal.keys()));
}
