//! The dependencies between crates, as `Cargo.lock` has them. Those of tests and build scripts count too.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::modules::reached;
use super::{ASYNC_OR_NETWORK, CRATES, KUBERNETES, SYNCHRONOUS};

#[derive(Deserialize)]
struct Lock {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    /// The workspace's own crates have none.
    source: Option<String>,
    /// Each is a name, and then a version if there are several.
    #[serde(default)]
    dependencies: Vec<String>,
}

pub(super) fn faults(lock: &str) -> Vec<String> {
    let packages = toml::from_str::<Lock>(lock).unwrap().package;
    let mut direct = BTreeMap::<&str, Vec<String>>::new();
    for Package { name, dependencies, .. } in &packages {
        let names = dependencies.iter().filter_map(|dependency| dependency.split(' ').next());
        direct.entry(name).or_default().extend(names.map(String::from));
    }
    let ours = Vec::from_iter(packages.iter().filter(|package| package.source.is_none()).map(|package| &*package.name));
    let mut faults = Vec::new();
    for name in &ours {
        let Some((.., allowed)) = CRATES.iter().find(|(known, ..)| known == name) else {
            faults.push(format!("{name} has no row"));
            continue;
        };
        let is_upward = |other: &str| ours.contains(&other) && other != *name && !allowed.contains(&other);
        let is_kube = |other: &str| *name != KUBERNETES && (other.starts_with("kube") || other.starts_with("k8s"));
        let barred = direct[name].iter().filter(|other| is_upward(other) || is_kube(other));
        faults.extend(barred.map(|other| format!("{name} depends on {other}")));
        if SYNCHRONOUS.contains(name) {
            let all = reached(name, |package| direct.get(package).cloned().unwrap_or_default());
            let barred = ASYNC_OR_NETWORK.iter().filter(|other| all.contains(**other));
            faults.extend(barred.map(|other| format!("{name} brings in {other}")));
        }
    }
    faults
}

#[test]
fn a_barred_dependency_is_a_fault_and_so_is_a_crate_with_no_row() {
    let lock = r#"package = [
        { name = "tenure-controller", dependencies = ["kube", "tokio"] },
        { name = "tenure-storage", dependencies = ["helper 1.0.0", "tenure-controller"] },
        { name = "tenure-journal", dependencies = ["helper 1.0.0"] },
        { name = "tenure-new" },
        { name = "helper", source = "registry", dependencies = ["mio"] },
    ]"#;
    let expected = [
        "tenure-controller depends on kube",
        "tenure-storage depends on tenure-controller",
        "tenure-storage brings in tokio",
        "tenure-storage brings in mio",
        "tenure-journal brings in mio",
        "tenure-new has no row",
    ];
    assert_eq!(faults(lock), expected);
}
