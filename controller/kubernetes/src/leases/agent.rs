//! Keeps one host's Lease.

use std::str::FromStr;
use std::thread;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tenure_catalog::resource::is_object_name;

use crate::api_server::{ApiServer, describe};
use crate::controller_lease;

const RENEW: Duration = Duration::from_secs(2);
const DURATION: Duration = Duration::from_secs(6);

/// A host name that, in lower case, can name a Lease.
#[derive(Clone, Debug)]
pub struct HostName(String);

impl HostName {
    fn lease(&self) -> String {
        self.0.trim_end_matches('.').to_ascii_lowercase()
    }
}

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let host = Self(text.into());
        match host.lease().as_str() {
            controller_lease::NAME => Err("that Lease is the brokers' own"),
            name if is_object_name(name) => Ok(host),
            _ => Err("use up to 253 letters, digits, '-' and '.', as in a host name"),
        }
    }
}

/// Renews a host's Lease for ever. It blocks.
pub fn keep(api_server: &ApiServer, host: &HostName) -> ! {
    let (name, host) = (&host.lease(), &host.0);
    let api: Api<Lease> = Api::namespaced(api_server.client.clone(), &api_server.namespace);
    let params = PatchParams::apply("tenure-lease-agent").force();
    let mut renewing = false;
    loop {
        let due = Instant::now() + RENEW;
        let lease = Patch::Apply(json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name},
            "spec": {
                "holderIdentity": host,
                "leaseDurationSeconds": DURATION.as_secs(),
                "renewTime": MicroTime(jiff::Timestamp::now()),
            },
        }));
        let renewed = api_server.wait(RENEW, api.patch(name, &params, &lease));
        let renewed = renewed.and_then(|answer| answer.map_err(|error| describe(&error)));
        match &renewed {
            Ok(_) if renewing => {}
            Ok(_) => tracing::info!("renewing the Lease {name} every {RENEW:?}"),
            Err(problem) => tracing::warn!("cannot renew the Lease {name}, and will try again: {problem}"),
        }
        renewing = renewed.is_ok();
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}
