//! What other users of the host can read.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::volumes::{move_to, whereabouts};
use super::*;
use crate::harness::{TENURE, run, source, tool, wait_until};

const UNDER_THE_USUAL_UMASK: [&str; 4] = ["sh", "-c", "umask 022 && exec \"$@\"", "sh"];

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

/// What `find` lists below `root`.
fn found(root: &Path, test: &str) -> String {
    run(tool("find").arg(root).args(["-mindepth", "1", "-ignore_readdir_race"]).args(test.split(' '))).success()
}

#[test]
fn nothing_that_brokers_and_commands_write_is_open_to_others_and_the_group_can_still_read_records() {
    let cluster = Cluster::new(1);
    let (cold, page) = (cluster.scratch().join("cold"), cluster.scratch().join("incident.html"));
    fs::create_dir(&cold).unwrap();
    // As a kubelet leaves a volume for an fsGroup.
    fs::set_permissions(&cluster.data, fs::Permissions::from_mode(0o2775)).unwrap();
    let mut cluster = cluster.with_config(&format!("[storage.volumes]\ncold = {cold:?}"));
    cluster[0].prefix = UNDER_THE_USUAL_UMASK.map(String::from).into();
    cluster.start_all();
    let data = cluster.data.clone();
    let tenure = |args: &[&str]| {
        let [shell, rest @ ..] = UNDER_THE_USUAL_UMASK;
        run(Command::new(shell).args(rest).arg(TENURE).args(args).arg("--data").arg(&data)).success()
    };
    assert_eq!(store(&mut create(&cluster, "orders", &[]), "orders", batch(&["private"])), Ok(0));
    let volume = format!("cold={}", cold.display());
    tenure(&["mark-volume", &volume]);
    assert_eq!(move_to(&cluster, "cold"), Ok(()));
    wait_until("the move", || whereabouts(&cluster) == [(cold.clone(), false)]);
    cluster[0].drain();
    tenure(&["recover", "--restored", "--yes", "--volume", &volume]);
    tenure(&["report", "-o", page.to_str().unwrap()]);

    assert!(data.join("recovered").exists());
    assert_eq!([found(&data, "-perm /o=rwx"), found(&cold, "-perm /o=rwx")], ["", ""]);
    assert_eq!([mode(&data), mode(&cold) & 0o7, mode(&page)], [0o2770, 0, 0o640]);
    assert_eq!(found(&data, "-type d ! -perm 2750"), "");
    assert_eq!([found(&data, "-name *.log ! -perm 640"), found(&cold, "-name *.log ! -perm 640")], ["", ""]);
}

#[test]
fn what_a_killed_throwaway_broker_leaves_is_its_users_alone() {
    let mut cluster = Cluster::new(1);
    let (temporary, broker) = (cluster.data.clone(), &mut cluster[0]);
    let ports =
        [("listen", broker.kafka_port), ("control-listen", broker.control_port), ("http-listen", broker.http_port)];
    let flags = ports.map(|(flag, port)| format!("--{flag}=127.0.0.1:{port}"));
    broker.own_args = Some(["broker".to_owned()].into_iter().chain(flags).collect());
    broker.prefix = UNDER_THE_USUAL_UMASK.map(String::from).into();
    broker.env.push(("TMPDIR".into(), temporary.display().to_string()));
    broker.start();
    broker.kill();
    assert_eq!(Vec::from_iter(fs::read_dir(&temporary).unwrap().map(|left| mode(&left.unwrap().path()))), [0o700]);
}

#[test]
fn a_volume_that_format_1_left_open_is_closed_at_its_root() {
    let mut cluster = Cluster::new(1);
    run(tool("tar").arg("-xzf").arg(source("tests/fixtures/format-1.tar.gz")).arg("-C").arg(&cluster.data)).success();
    run(tool("chmod").args(["-R", "u=rwX,go=rX"]).arg(&cluster.data)).success();
    cluster[0].start();
    wait_until("the root to be closed", || mode(&cluster.data) == 0o750);
    assert_eq!(found(&cluster.data, "-maxdepth 1 -perm /o=rwx"), "");
}
