//! A volume written in each released format version. A fixture is never written again; a new version adds one.

use serde_json::Value;

use crate::harness::*;

/// Retention is put off, since the fixtures only get older.
const CONFIG: &str = r#"
[groups]
offsets_retention = "876000h"

[[listeners]]
name = "default"
sasl = ["SCRAM-SHA-512"]
"#;

#[test]
fn a_volume_of_format_1_opens_whole() {
    let mut cluster = Cluster::new(1).with_config(CONFIG);
    let data = cluster[0].data.clone();
    std::fs::create_dir_all(&data).unwrap();
    run(tool("tar").arg("-xzf").arg(source("tests/fixtures/format-1.tar.gz")).arg("-C").arg(&data)).success();

    cluster
        .tenure(&["verify", "--expect-hash", "538e916099ef9708d180377720b112926f04d22f52741fdcc95bd21b6a7a32ca"])
        .success();
    let replayed: Value = serde_json::from_str(&cluster.tenure(&["replay", "--json"]).success()).unwrap();
    assert_eq!(replayed, cluster.assignment());

    cluster[0].start();
    let kcat = |args: &str| {
        let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=billing -X sasl.password=fixture";
        let line = format!("-b {} -e -q -f %p:%o:%s, {login} {args}", cluster.bootstrap());
        run(tool("kcat").args(line.split(' '))).success()
    };
    assert_eq!(kcat("-C -t orders -p 0"), "0:0:1,0:1:2,0:2:3,0:3:6,0:4:7,");
    assert_eq!(kcat("-C -t orders -p 1"), "1:0:4,1:1:5,");
    assert_eq!(
        kcat("-X auto.offset.reset=earliest -G billing orders"),
        "0:3:6,0:4:7,",
        "the group resumes at its commits"
    );
}
