//! A connection does not outlive its token or its certificate.

use std::fs;
use std::process::Command;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{
    MetadataRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use serde_json::{Value, json};

use super::sessions::{Held, long_poll};
use super::site::*;
use crate::harness::*;
use crate::protocol::client::{Client, fetch};

fn token(site: &Site, user: &str, seconds: u64) -> String {
    site.key.token_with(user, json!({"exp": jsonwebtoken::get_current_timestamp() + seconds}))
}

fn handshake(client: &mut Client, mechanism: &'static str) -> i16 {
    client.call(1, &SaslHandshakeRequest::default().with_mechanism(mechanism.into())).error_code
}

fn present(client: &mut Client, token: &str) -> SaslAuthenticateResponse {
    assert_eq!(handshake(client, "OAUTHBEARER"), 0);
    let message = format!("n,,\x01auth=Bearer {token}\x01\x01");
    client.call(2, &SaslAuthenticateRequest::default().with_auth_bytes(message.into()))
}

#[test]
fn an_expired_session_can_only_be_renewed_and_only_by_the_same_principal() {
    let site = Site::start(1, &[]);
    site.connect_as("admin");
    let short = token(&site, "admin", 6);
    let [mut renewing, mut stale, mut waiting] = [(); 3].map(|()| {
        let mut client = Client::connect(site.sasl_address());
        assert!((1..=6000).contains(&present(&mut client, &short).session_lifetime_ms));
        client
    });
    let expiring = site.authority.issue_until("carol", &site.cluster.scratch().join("carol.pem"), 6);
    // The held connections log in with version 0, which is told no lifetime.
    let (old, certificate) = (Login::Token(short), Login::Certificate(Some(expiring)));
    let held = Held::open(&site, &[("idle", &old, &[]), ("polling", &old, &long_poll()), ("carol", &certificate, &[])]);

    waiting.call(12, &fetch("orders", 1, 0).with_min_bytes(1).with_max_wait_ms(i32::MAX));
    held.expect(&["idle closed", "polling answered", "polling closed", "carol closed"]);
    stale.send(12, &MetadataRequest::default());
    assert_eq!(stale.next_frame(), None);
    assert!(present(&mut renewing, &site.key.token("admin")).session_lifetime_ms > 3_000_000);
    assert_eq!(renewing.call(12, &MetadataRequest::default().with_topics(None)).topics.len(), 1);

    for refused in [site.key.token("dave"), site.key.token_with("admin", json!({"exp": 1}))] {
        let mut client = site.connect_as("admin");
        assert_eq!(present(&mut client, &refused).error_code, SaslAuthenticationFailed.code());
        assert_eq!(client.next_frame(), None);
    }
    let mut client = site.connect_as("admin");
    assert_eq!(handshake(&mut client, "SCRAM-SHA-512"), UnsupportedSaslMechanism.code());
    assert_eq!(client.next_frame(), None);

    assert_eq!(waiting.next_frame(), None, "it is closed although it sends nothing");
    assert_eq!(renewing.call(12, &MetadataRequest::default().with_topics(None)).topics.len(), 1);
}

#[test]
fn real_clients_renew_their_tokens_and_notice_nothing() {
    let site = Site::start(1, &[user("dave", Value::Null, &[allow("All", "topic", "*"), allow("All", "group", "*")])]);
    site.connect_as("dave");
    let (file, next) = (site.cluster.scratch().join("token"), site.cluster.scratch().join("next-token"));
    let issue = || {
        fs::write(&next, token(&site, "dave", 10)).unwrap();
        fs::rename(&next, &file).unwrap();
    };
    issue();

    let login = Login::Token(String::new());
    let properties = site.java_settings(&login);
    let from_file = format!("sasl.oauthbearer.token.endpoint.url=file:{}\n", file.display());
    fs::write(&properties, fs::read_to_string(&properties).unwrap() + &from_file).unwrap();
    let mut java = Command::new(source("tests/clients/java/run"));
    java.arg(source("tests/security/RenewTokens.java")).arg(properties);
    let settings = Value::from_iter(site.librdkafka_settings(&login).into_iter().filter(|(key, _)| *key != "token"));
    let mut librdkafka = python();
    librdkafka.arg(source("tests/security/renew_tokens.py")).arg(settings.to_string()).arg(&file);

    let mut clients = [Process::spawn("Java", &java), Process::spawn("librdkafka", &librdkafka)];
    wait_until("both to finish", || {
        issue();
        clients.iter_mut().all(|client| client.exited().is_some())
    });
    assert_eq!(clients.map(|client| client.finish().success()), ["ok\n"; 2]);
}
