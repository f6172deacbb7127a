//! The brokers behind the headless Service.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::runtime::watcher;
use tenure_controller::peers::{Peer, Peers};

use crate::api_server::ApiServer;
use crate::watch::{self, Mirrored};

/// The name of the Service's port for heartbeats.
const PORT: &str = "control";

pub(crate) struct Endpoints(Mirrored<EndpointSlice>);

impl Endpoints {
    pub(crate) fn new(api_server: &ApiServer, service: &str) -> Self {
        let _runtime = api_server.runtime.enter();
        let of_service = watcher::Config::default().labels(&format!("kubernetes.io/service-name={service}"));
        Self(watch::mirror(Api::namespaced(api_server.client.clone(), &api_server.namespace), of_service))
    }
}

fn peers<'a>(slices: impl Iterator<Item = &'a EndpointSlice>) -> Vec<Peer> {
    let mut found: Vec<Peer> = Vec::new();
    for slice in slices {
        let port = slice.ports.iter().flatten().find(|port| port.name.as_deref() == Some(PORT));
        found.extend(slice.endpoints.iter().filter_map(|endpoint| {
            let pod = endpoint.target_ref.as_ref().and_then(|pod| pod.name.as_ref()).or(endpoint.hostname.as_ref())?;
            let address = SocketAddr::new(endpoint.addresses.first()?.parse().ok()?, port?.port?.try_into().ok()?);
            // A Service that publishes unready addresses calls them all `ready`; `serving` is the pod's own readiness.
            let conditions = endpoint.conditions.clone().unwrap_or_default();
            let ready = conditions.serving.or(conditions.ready).unwrap_or(true) && conditions.terminating != Some(true);
            Some(Peer { name: pod.parse().ok()?, control_address: address.to_string(), ready })
        }));
    }
    // A pod can be in two slices, and its predecessor can linger.
    found.sort_by_key(|peer| peer.ready);
    found.into_iter().map(|peer| (peer.name.clone(), peer)).collect::<BTreeMap<_, _>>().into_values().collect()
}

impl Peers for Endpoints {
    fn current(&self) -> Vec<Peer> {
        let mirror = self.0.borrow().clone();
        peers(mirror.iter().flat_map(|mirror| mirror.objects.values()).map(|slice| &**slice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pod_is_one_peer_at_its_ready_address() {
        let slice = serde_saphyr::from_str(
            "
            metadata: {}
            addressType: IPv6
            ports: [{name: kafka, port: 9092}, {name: control, port: 9094}]
            endpoints:
              - {addresses: ['fd00::2'], targetRef: {name: tenure-0}, conditions: {ready: true, serving: true}}
              - {addresses: ['fd00::1'], targetRef: {name: tenure-0}, conditions: {serving: true, terminating: true}}
              - {addresses: ['fd00::3'], hostname: tenure-1, conditions: {ready: true, serving: false}}
              - {addresses: ['fd00::4'], targetRef: {name: not-a-broker}}
            ",
        );
        let found = peers([slice.unwrap()].iter());
        let found: Vec<_> = found.iter().map(|peer| (peer.name.as_str(), &*peer.control_address, peer.ready)).collect();
        assert_eq!(found, [("tenure-0", "[fd00::2]:9094", true), ("tenure-1", "[fd00::3]:9094", false)]);
    }
}
