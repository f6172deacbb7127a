//! Does a kubelet's part: runs the containers that the API server holds, with their own arguments, environment,
//! configuration and ServiceAccount.
//!
//! A pod gets a loopback address of its own, which stands in for the wildcard address and for its DNS name. Folders
//! stand in for its mounts.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{ApiServer, Broker, Cluster, Process, RELEASE, free_port, tenure};

pub(crate) struct Pods {
    broker: Value,
    operator: Value,
    /// By volume name.
    mounts: [(&'static str, PathBuf); 2],
    kubeconfigs: [(String, PathBuf); 2],
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

impl Pods {
    /// The StatefulSet's brokers, not started.
    pub(crate) fn schedule(api: &ApiServer) -> (Self, Cluster) {
        let set = api.get(&format!("statefulset/{RELEASE}"))["spec"].take();
        let mut cluster = Cluster::new(set["replicas"].as_u64().expect("replicas") as usize);
        let config = cluster.scratch().join("config");
        fs::create_dir(&config).unwrap();
        for (file, content) in api.get(&format!("configmap/{RELEASE}-config"))["data"].as_object().unwrap() {
            fs::write(config.join(file), text(content)).unwrap();
        }
        let pods = Self {
            broker: set["template"]["spec"].clone(),
            operator: api.get(&format!("deployment/{RELEASE}-operator"))["spec"]["template"]["spec"].take(),
            mounts: [("data", cluster.data.clone()), ("config", config)],
            kubeconfigs: ["broker", "operator"].map(|user| (format!("{RELEASE}-{user}"), api.kubeconfig(user))),
        };
        for (ordinal, broker) in cluster.brokers.iter_mut().enumerate() {
            broker.name = format!("{RELEASE}-{ordinal}");
            pods.reschedule(broker);
        }
        (pods, cluster)
    }

    /// Gives a broker's next run a new address, as a new pod has.
    pub(crate) fn reschedule(&self, broker: &mut Broker) {
        // No other test has this port, so none has this address.
        let [high, low] = free_port().to_be_bytes();
        broker.host = format!("127.1.{high}.{low}");
        let port = |name: &str| {
            let port = items(&self.broker["containers"][0]["ports"]).find(|port| port["name"] == name);
            port.and_then(|port| port["containerPort"].as_u64()).expect("a named port") as u16
        };
        (broker.kafka_port, broker.control_port, broker.http_port) = (port("kafka"), port("control"), port("http"));
        let (args, env) = self.container(&self.broker, &broker.name, &broker.host);
        (broker.own_args, broker.env) = (Some(args), env);
    }

    pub(crate) fn operator(&self) -> Process {
        let (args, env) = self.container(&self.operator, "tenure-operator-5d9c7", "127.0.0.1");
        Process::spawn("the operator", tenure().args(args).envs(env))
    }

    fn container(&self, pod: &Value, name: &str, address: &str) -> (Vec<String>, Vec<(String, String)>) {
        let container = &pod["containers"][0];
        let resolve = |word: &str, env: &[(String, String)]| {
            let word = env.iter().fold(word.to_owned(), |word, (key, value)| word.replace(&format!("$({key})"), value));
            for (volume, folder) in &self.mounts {
                let mount = items(&container["volumeMounts"]).find(|mount| mount["name"] == *volume).expect("a mount");
                if let Some(rest) = word.strip_prefix(text(&mount["mountPath"])) {
                    return format!("{}{rest}", folder.display());
                }
            }
            word.replace("0.0.0.0", address).replace(&format!("{name}.{RELEASE}-brokers.{RELEASE}.svc"), address)
        };
        let fields = json!({"metadata.name": name, "metadata.namespace": RELEASE, "status.podIP": address});
        let account = self.kubeconfigs.iter().find(|(account, _)| pod["serviceAccountName"] == *account);
        let mut env = vec![("KUBECONFIG".to_owned(), account.expect("a ServiceAccount").1.display().to_string())];
        for variable in items(&container["env"]) {
            let field = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str();
            let value = resolve(text(field.map_or(&variable["value"], |path| &fields[path])), &env);
            env.push((text(&variable["name"]).to_owned(), value));
        }
        (items(&container["args"]).map(|arg| resolve(text(arg), &env)).collect(), env)
    }
}
