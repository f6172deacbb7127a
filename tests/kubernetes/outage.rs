use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use serde_json::json;

use super::pods::Pods;
use super::{events, topic_event, topic_manifest};
use crate::harness::{ApiServer, Cluster, Process, Seen, Signal, tenure, wait_until};
use crate::protocol::client::{Client, name};

const OUTAGE: Duration = Duration::from_secs(60);

fn lease_command(api: &ApiServer, args: &[&str]) -> Process {
    Process::spawn(args[0], tenure().arg("lease").args(args).env("KUBECONFIG", api.kubeconfig("admin")))
}

#[test]
fn clients_notice_nothing_while_the_api_server_is_away_for_a_minute() {
    let mut api = ApiServer::start();
    let (pods, mut cluster) = Pods::schedule(&api);
    cluster.start_all();
    api.apply(&topic_manifest("doomed", json!({}))).success();
    let orders = cluster.create_topic("orders", 6);
    let (load, member) = (orders.with("rate", 100).load(), orders.member("billing"));
    let read = || member.seen().iter().filter(|seen| matches!(seen, Seen::Read(_))).count();
    let both_progress = || {
        let before = read();
        load.wait_for_progress();
        wait_until("the consumer to read more", || read() > before);
    };
    both_progress();

    // Produce and Fetch cause no request: all that brokers send is the election's and the watches' own, by the clock.
    let (requests_before, acked_before, read_before, since) =
        (api.requests().len(), load.acked().len(), read(), Instant::now());
    wait_until("more traffic", || load.acked().len() > acked_before + 400 && read() > read_before + 400);
    let requests = api.requests().split_off(requests_before);
    let (of_lease, others): (Vec<_>, Vec<_>) =
        requests.iter().partition(|it| it["objectRef"]["name"] == "tenure-controller");
    assert!(others.iter().all(|request| request["verb"] == "watch"), "{others:?}");
    assert!((1..=10 * (since.elapsed().as_secs() as usize + 1)).contains(&of_lease.len()), "{}", of_lease.len());

    let (agent, watch) = (lease_command(&api, &["agent", "Host-42"]), lease_command(&api, &["watch"]));
    watch.wait_for_output("host-42  seen, held by Host-42");
    let (controller, follower) = (cluster.controller(), cluster.follower());
    let elections = events(&cluster, "controllerElected").len();
    api.stop();
    let stopped = Instant::now();

    let topic = CreatableTopic::default().with_name(name("late")).with_num_partitions(1).with_replication_factor(1);
    let create = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(600_000);
    let refused = Client::connect(cluster[follower].address()).call(5, &create).topics.remove(0);
    assert!(ResponseError::try_from_code(refused.error_code).is_some_and(|error| error.is_retriable()), "{refused:?}");

    cluster[follower].kill();
    cluster.settle();
    both_progress();
    pods.reschedule(&mut cluster[follower]);
    cluster[follower].start();
    cluster.settle();
    while stopped.elapsed() < OUTAGE {
        both_progress();
    }
    assert_eq!(cluster.controller(), controller);
    agent.wait_for_output("cannot renew the Lease host-42, and will try again");
    assert!(!watch.stdout().contains("expired"), "a watch that is down condemned a host:\n{}", watch.stdout());

    // The controller is waiting to try its watch again, so no event tells it of these: only the next list.
    api.restart();
    api.kubectl(&["delete", "kafkatopic/doomed"]).success();
    api.apply(&topic_manifest("late", json!({}))).success();
    topic_event(&cluster, "topicDeleted", "doomed");
    topic_event(&cluster, "topicCreated", "late");
    assert_eq!(events(&cluster, "topicDeleted").len(), 1);
    assert_eq!(events(&cluster, "controllerElected").len(), elections, "the outage cost an election");
    both_progress();

    agent.signal(Signal::STOP);
    watch.wait_for_output("host-42  expired");
    agent.signal(Signal::CONT);
    watch.wait_for_output("host-42  renewing again");
    cluster[controller].drain();
    watch.wait_for_output(&format!("tenure-controller  holder changed from {}", cluster[controller].name));

    let joins = member.stop().iter().filter(|seen| matches!(seen, Seen::Assigned { .. })).count();
    assert_eq!(joins, 1, "the group rebalanced");
    orders.with("bootstrap.servers", cluster.bootstrap()).assert_holds(&load.finish());
    cluster.tenure(&["verify"]).success();
}

#[test]
fn a_watch_that_is_gone_misses_no_deletion_and_one_that_hangs_condemns_no_host() {
    let api = ApiServer::start();
    // The controller is to wake from its pause still in office, and so with the same watch.
    let mut cluster = Cluster::new(1).with_config("[timeouts]\nlease = '5m'\nvolume_stall = '5m'");
    api.attach(&mut cluster);
    cluster.start_all();
    for topic in ["doomed", "kept"] {
        api.apply(&topic_manifest(topic, json!({}))).success();
        topic_event(&cluster, "topicCreated", topic);
    }
    let (_agent, watch) = (lease_command(&api, &["agent", "db-7"]), lease_command(&api, &["watch"]));
    watch.wait_for_output("db-7  seen");

    // Editing a CRD ends its watches and empties the server's history of it, so resuming one gets 410 Gone.
    cluster[0].pause();
    let is_end = |request: &&serde_json::Value| {
        request["verb"] == "watch"
            && request["objectRef"]["resource"] == "kafkatopics"
            && request["stage"] == "ResponseComplete"
    };
    let watches_ended = || api.requests().iter().filter(is_end).count();
    let before = watches_ended();
    let edit = r#"{"spec": {"names": {"shortNames": ["kt"]}}}"#;
    api.kubectl(&["patch", "crd/kafkatopics.kafka.tenure.dev", "--type=merge", "--patch", edit]).success();
    wait_until("the server to end the watch", || watches_ended() > before);
    api.kubectl(&["delete", "kafkatopic/doomed"]).success();
    cluster[0].resume();
    cluster[0].process().wait_for_output("too old resource version");
    topic_event(&cluster, "topicDeleted", "doomed");
    assert_eq!(events(&cluster, "topicDeleted").len(), 1);

    let (said, warned) = (watch.stdout().len(), watch.stderr().len());
    api.signal(Signal::STOP);
    wait_until("a Lease to fall due", || watch.stderr()[warned..].contains("cannot tell whether a Lease has expired"));
    assert!(!watch.stdout()[said..].contains("expired"), "{}", watch.stdout());
}
