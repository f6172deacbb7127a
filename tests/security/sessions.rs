//! A connection ends with its user or its password.

use std::fs;

use kafka_protocol::messages::AlterUserScramCredentialsRequest;
use serde_json::{Value, json};

use super::admin::{kafka_tool, upsertion};
use super::site::*;
use crate::harness::*;
use crate::protocol::client::{fetch, frame};

/// Bare connections that have logged in.
pub(super) struct Held(Process);

impl Held {
    /// Each has a name, and the bytes that it sends once it has logged in.
    pub(super) fn open(site: &Site, connections: &[(&str, &Login, &[u8])]) -> Self {
        let describe = |(name, login, request): &(&str, &Login, &[u8])| {
            let request: String = request.iter().map(|byte| format!("{byte:02x}")).collect();
            json!({"name": name, "settings": Value::from_iter(site.librdkafka_settings(login)), "request": request})
        };
        let mut command = python();
        command.arg(source("tests/security/hold_connections.py"));
        command.arg(Value::from_iter(connections.iter().map(describe)).to_string());
        let process = Process::spawn("the held connections", &command);
        connections.iter().for_each(|(name, ..)| process.wait_for_output(&format!("{name} open")));
        Self(process)
    }

    /// Waits until these have happened since they opened, and checks that nothing else has.
    #[track_caller]
    pub(super) fn expect(&self, events: &[&str]) {
        events.iter().for_each(|event| self.0.wait_for_output(event));
        let said = self.0.stdout();
        assert!(said.lines().all(|line| line.ends_with(" open") || events.contains(&line)), "{said}");
    }
}

/// It waits for longer than any test.
pub(super) fn long_poll() -> Vec<u8> {
    frame(12, 1, &fetch("orders", 1, 0).with_min_bytes(i32::MAX).with_max_wait_ms(i32::MAX))
}

fn delete(site: &Site, manifests: &[Value]) {
    site.cluster.tenure(&["delete", "-f", site.manifest_file(manifests).to_str().unwrap()]).success();
}

#[test]
fn a_connection_ends_with_its_user_or_its_password_and_with_nothing_else() {
    let reads = [allow("Read", "topic", "orders")];
    let mut everyone = user("everyone", Value::Null, &[allow("All", "topic", "orders")]);
    everyone["spec"]["userName"] = json!("*");
    let (from_vault, vault) = own_password("first");
    let doomed = [
        user("admin", scram(), &[]),
        user("alice", scram(), &reads),
        user("carol", json!({"type": "tls-external"}), &[]),
        user("dave", Value::Null, &reads),
    ];
    let lasting = [everyone, vault, user("bob", from_vault, &[]), user("erin", scram(), &[])];
    let site = Site::start(1, &[&doomed[..], &lasting].concat());
    let by_password = |user| Login::Scram(user, site.password(user));
    let [admin, alice, erin] = ["admin", "alice", "erin"].map(by_password);
    let bob = Login::Plain("bob", "first".to_owned());
    let certificate = |name| Login::Certificate(Some(site.authority.issue(name, &site.cluster.scratch().join(name))));
    let (carol, frank, dave) = (certificate("carol"), certificate("frank"), Login::Token(site.key.token("dave")));
    site.connect_as("dave");
    let poll = long_poll();
    let held = Held::open(
        &site,
        &[
            ("admin", &admin, &[]),
            ("alice", &alice, &poll),
            ("bob", &bob, &poll),
            ("carol", &carol, &poll),
            ("dave", &dave, &[]),
            ("erin", &erin, &[]),
            ("frank", &frank, &poll),
        ],
    );

    // Other rights, a first KafkaUser for someone who is connected, and a new user.
    let first_resource = user("frank", json!({"type": "tls"}), &[]);
    site.apply(&[user("erin", scram(), &reads), first_resource, user("gina", scram(), &[])]);
    site.wait_for_outcome(&by_password("gina"), "ok");
    held.expect(&[]);

    site.apply(&[own_password("second").1]);
    held.expect(&["bob closed"]);

    // Namesakes follow at once, so brokers may never see that these users were gone.
    delete(&site, &doomed);
    site.apply(&[doomed[1].clone(), doomed[3].clone()]);
    let closed = ["bob closed", "admin closed", "alice closed", "carol closed", "dave closed"];
    held.expect(&closed);
    site.wait_for_outcome(&by_password("alice"), "ok");
    let outcomes = site.try_librdkafka(&[admin, alice, carol.clone()]);
    assert!(outcomes[..2].iter().all(|outcome| outcome.contains(REFUSAL)) && outcomes[2] != "ok", "{outcomes:?}");
    site.cluster[0].process().wait_for_output("CN=carol\\\": its KafkaUser has been deleted");

    site.apply(&doomed[2..3]);
    site.wait_for_outcome(&carol, "ok");
    held.expect(&closed);
}

#[test]
fn whoever_changes_their_own_password_is_answered_and_then_cut_off() {
    let site = Site::start(1, &[user("admin", scram(), &[])]);
    let change = AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion("admin")]);
    let held = Held::open(&site, &[("admin", &Login::Scram("admin", site.password("admin")), &frame(0, 1, &change))]);
    held.expect(&["admin answered", "admin closed"]);
}

#[test]
fn deleting_the_generated_secret_ends_a_password_that_kafka_configs_set() {
    let site = Site::start(1, &[user("admin", scram(), &[]), user("alice", scram(), &[allow("Write", "topic", "*")])]);
    let (admin, generated) = (Login::Scram("admin", site.password("admin")), site.password("alice"));
    kafka_tool(&site, &admin, "kafka-configs --alter --user alice --add-config SCRAM-SHA-512=[password=set]").success();
    let set = Login::Scram("alice", "set".to_owned());
    site.wait_for_outcome(&set, "ok");

    delete(&site, &[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "alice"}})]);
    site.wait_for_outcome(&Login::Scram("alice", site.password("alice")), "ok");
    let outcomes = site.try_librdkafka(&[set, Login::Scram("alice", generated)]);
    assert!(outcomes.iter().all(|outcome| outcome.contains(REFUSAL)), "{outcomes:?}");
    wait_until("the ended keys to leave the spec", || {
        !fs::read_to_string(site.cluster.data.join("__cluster/catalog.json")).unwrap().contains("storedKey")
    });
}
