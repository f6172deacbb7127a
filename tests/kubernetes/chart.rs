use std::fs;

use serde_json::{Value, json};

use super::pods::Pods;
use super::{message, reported};
use crate::harness::{ApiServer, RELEASE, installed, run, source, tenure};

const EXTERNAL: &str = r#"
externalListeners:
  - name: public
    port: 9095
    bootstrapHost: kafka.example.com
    brokerHost: "{name}.kafka.example.com"
    issuerRef: {name: authority, kind: ClusterIssuer}
    parentRefs: [{name: edge, namespace: gateways}]
"#;

fn names(api: &ApiServer, kind: &str) -> Vec<String> {
    let selector = "--selector=app.kubernetes.io/managed-by=tenure-operator";
    let names = api.kubectl(&["get", kind, selector, "--output=jsonpath={.items[*].metadata.name}"]).success();
    names.split_whitespace().map(|name| name.trim_start_matches("tenure-public-").to_owned()).collect()
}

#[test]
fn the_charts_crds_are_those_of_the_rust_types() {
    let committed = fs::read_to_string(source("tools/helm/crds/kafka.tenure.dev.yaml")).unwrap();
    assert!(
        run(tenure().arg("crds")).success() == committed,
        "run: tenure crds > tools/helm/crds/kafka.tenure.dev.yaml"
    );
}

#[test]
fn an_external_listener_gets_objects_that_fit_their_published_schemas() {
    let api = ApiServer::start_on("127.0.0.1", EXTERNAL);
    let (pods, _cluster) = Pods::schedule(&api);
    let _operator = pods.operator();
    let waiting = reported(&api, "kafkacluster/tenure", "MissingDefinition");
    assert!(message(&waiting).contains("Certificate") && message(&waiting).contains("TLSRoute"), "{waiting}");
    assert_eq!(names(&api, "services"), ["0", "1", "2", "bootstrap"]);

    // Server-side apply refuses any field that these schemas lack.
    api.apply_path(&installed("k8s/crds")).success();
    let secret = reported(&api, "kafkacluster/tenure", "Ready")["status"]["secrets"]["public"].take();
    let certificate = api.get("certificate/tenure-public")["spec"].take();
    let hosts = ["", "tenure-0.", "tenure-1.", "tenure-2."].map(|broker| format!("{broker}kafka.example.com"));
    assert_eq!((&certificate["dnsNames"], &certificate["secretName"]), (&json!(hosts), &secret));
    let route = api.get("tlsroute/tenure-public-1")["spec"].take();
    assert_eq!(route["hostnames"], json!([hosts[2]]));
    let backend = &route["rules"][0]["backendRefs"][0];
    let service = api.get(&format!("service/{}", backend["name"].as_str().unwrap()))["spec"].take();
    assert_eq!(service["selector"], json!({"statefulset.kubernetes.io/pod-name": "tenure-1"}));
    assert_eq!([&backend["port"], &service["ports"][0]["port"], &service["ports"][0]["targetPort"]], [9095; 3]);
    let pod = api.get("statefulset/tenure")["spec"]["template"].take();
    assert!(pod["spec"]["volumes"].as_array().unwrap().iter().any(|volume| volume["secret"]["secretName"] == secret));
    for (label, value) in api.get("service/tenure-public-bootstrap")["spec"]["selector"].as_object().unwrap() {
        assert_eq!(pod["metadata"]["labels"][label], *value);
    }

    let upgrade = |set: &str| {
        run(api.helm().args(["upgrade", RELEASE, "--reuse-values", "--set", set]).arg(source("tools/helm")))
    };
    upgrade("brokers=2").success();
    reported(&api, "kafkacluster/tenure", "Ready");
    assert_eq!([names(&api, "services"), names(&api, "tlsroutes")], [["0", "1", "bootstrap"]; 2]);
    api.kubectl(&["create", "service", "clusterip", "tenure-public-2", "--tcp=80"]).success();
    upgrade("brokers=3").success();
    reported(&api, "kafkacluster/tenure", "NameTaken");

    let second = run(api.helm().args(["install", "second"]).arg(source("tools/helm"))).failure();
    assert!(second.contains("one-cluster-per-namespace"), "{second}");

    // The restricted Pod Security Standard admits the pods.
    api.kubectl(&["label", "namespace", RELEASE, "pod-security.kubernetes.io/enforce=restricted"]).success();
    for (name, spec) in
        [("broker", &pod["spec"]), ("operator", &api.get("deployment/tenure-operator")["spec"]["template"]["spec"])]
    {
        api.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string())
            .success();
    }

    run(api.helm().args(["uninstall", RELEASE])).success();
    assert_eq!(api.get("statefulset/tenure"), Value::Null);
    for kept in ["crd/kafkatopics.kafka.tenure.dev", "persistentvolumeclaim/tenure-data"] {
        let metadata = api.get(kept)["metadata"].take();
        assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null(), "{kept}");
    }
}
