//! Three Apache Kafka nodes in KRaft mode, each both broker and controller.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Process, free_port, installed, run, tool, wait_for};
use crate::system::{BROKERS, Nodes};

/// The heap and the collector that Kafka's start script asks for.
const JVM: [&str; 6] = [
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:MaxInlineLevel=15",
];

/// The defaults are 9000, 2000, 2000 and 1000.
const SHORT_TIMEOUTS: &str = "broker.session.timeout.ms=2000\nbroker.heartbeat.interval.ms=500\n\
                              controller.quorum.fetch.timeout.ms=1000\ncontroller.quorum.election.timeout.ms=500\n";

pub(crate) struct Kafka {
    processes: [Option<Process>; BROKERS],
    ports: [u16; BROKERS],
    folder: TempDir,
}

fn java(main: &str) -> Command {
    let mut java = tool("java");
    java.args(JVM).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    java.arg("-cp").arg(installed("kafka/libs").join("*")).arg(main);
    java
}

impl Kafka {
    pub(crate) fn format(has_short_timeouts: bool) -> Self {
        let folder = tempfile::Builder::new().prefix("tenure-kafka-").tempdir().expect("a scratch folder");
        let kafka = Self { processes: Default::default(), ports: [(); BROKERS].map(|()| free_port()), folder };
        let quorum_ports = [(); BROKERS].map(|()| free_port());
        let voters: Vec<_> = (0..BROKERS).map(|node| format!("{node}@127.0.0.1:{}", quorum_ports[node])).collect();
        std::thread::scope(|scope| {
            for (node, quorum_port) in quorum_ports.into_iter().enumerate() {
                let properties = format!(
                    "process.roles=broker,controller\nnode.id={node}\ncontroller.quorum.voters={}\n\
                     listeners=PLAINTEXT://127.0.0.1:{},CONTROLLER://127.0.0.1:{quorum_port}\n\
                     controller.listener.names=CONTROLLER\nlog.dirs={}\n{}",
                    voters.join(","),
                    kafka.ports[node],
                    kafka.data(node).display(),
                    if has_short_timeouts { SHORT_TIMEOUTS } else { "" }
                );
                fs::write(kafka.properties(node), properties).expect("a file for properties");
                let mut format = java("kafka.tools.StorageTool");
                format
                    .args(["format", "--cluster-id", "dGVudXJlLWJlbmNobWFyaw", "--config"])
                    .arg(kafka.properties(node));
                scope.spawn(move || run(&format).success());
            }
        });
        kafka
    }

    fn data(&self, node: usize) -> PathBuf {
        self.folder.path().join(node.to_string())
    }

    fn properties(&self, node: usize) -> PathBuf {
        self.data(node).with_extension("properties")
    }

    fn controller_known_to(&self, node: usize) -> Option<u64> {
        let state = fs::read(self.data(node).join("__cluster_metadata-0/quorum-state")).ok()?;
        serde_json::from_slice::<Value>(&state).ok()?["leaderId"].as_u64()
    }
}

impl Nodes for Kafka {
    fn bootstrap(&self) -> String {
        self.ports.map(|port| format!("127.0.0.1:{port}")).join(",")
    }

    fn controller(&self) -> usize {
        let all_know = |leader: &u64| (1..BROKERS).all(|node| self.controller_known_to(node) == Some(*leader));
        wait_for("Kafka's nodes to agree on a controller", || self.controller_known_to(0).filter(all_know)) as usize
    }

    fn process(&self, node: usize) -> &Process {
        self.processes[node].as_ref().expect("a node that was started")
    }

    fn spawn(&mut self, node: usize) {
        let name = format!("Kafka's node {node}");
        self.processes[node] = Some(Process::spawn(&name, java("kafka.Kafka").arg(self.properties(node))));
    }

    fn wait_exit(&mut self, node: usize) {
        self.processes[node].take().expect("a node that was started").finish_however_long();
    }
}
