//! The Lease `tenure-controller`, as a compare-and-swap cell.

use std::time::Duration;

use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;
use tenure_catalog::BROKER_MANAGER;
use tenure_controller::lease::{Holder, Landmark, Lease, LeaseRecord, LeaseStore, LeaseUnavailable, LeaseVersion};
use tenure_journal::ids::{ControllerEpoch, Sequence, WallTime};

use crate::api_server::{ApiServer, answered, describe};
use crate::resources::{patched_by, written_by};

pub(crate) const NAME: &str = "tenure-controller";
const ADDRESS: &str = "kafka.tenure.dev/control-address";
const INCARNATION: &str = "kafka.tenure.dev/incarnation";
const CLUSTER: &str = "kafka.tenure.dev/cluster-id";
/// `SEQUENCE:HASH`
const HEAD: &str = "kafka.tenure.dev/journal-head";
/// One request that hangs must leave time for another before the Lease expires.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct ControllerLease {
    api_server: ApiServer,
    api: Api<api::Lease>,
}

impl ControllerLease {
    pub(crate) fn new(api_server: &ApiServer) -> Self {
        Self { api_server: api_server.clone(), api: Api::namespaced(api_server.client.clone(), &api_server.namespace) }
    }
}

fn version(lease: &api::Lease) -> LeaseVersion {
    LeaseVersion(lease.resource_version().unwrap_or_default())
}

/// Anyone may have edited it, so every field can be missing.
fn record(lease: &api::Lease) -> LeaseRecord {
    let spec = lease.spec.clone().unwrap_or_default();
    let time = |time: Option<MicroTime>| time.map(|time| WallTime::from(time.0)).unwrap_or_default();
    let whole = |number: Option<i32>| number.and_then(|number| u32::try_from(number).ok()).unwrap_or_default();
    LeaseRecord {
        holder: spec.holder_identity.filter(|name| !name.is_empty()).map(|name| Holder {
            name,
            incarnation: lease.annotations().get(INCARNATION).and_then(|id| id.parse().ok()),
            control_address: lease.annotations().get(ADDRESS).cloned(),
        }),
        transitions: ControllerEpoch(whole(spec.lease_transitions)),
        duration: Duration::from_secs(whole(spec.lease_duration_seconds).into()),
        acquired: time(spec.acquire_time),
        renewed: time(spec.renew_time),
        landmark: landmark(lease),
    }
}

fn landmark(lease: &api::Lease) -> Option<Landmark> {
    let (sequence, hash) = lease.annotations().get(HEAD)?.split_once(':')?;
    let cluster = lease.annotations().get(CLUSTER).and_then(|id| id.parse().ok());
    Some(Landmark { cluster, sequence: Sequence(sequence.parse().ok()?), hash: hash.parse().ok()? })
}

impl LeaseStore for ControllerLease {
    fn read(&self) -> Result<Option<Lease>, LeaseUnavailable> {
        let found = self.api_server.wait(PATIENCE, self.api.get_opt(NAME)).map_err(LeaseUnavailable)?;
        let found = found.map_err(|error| LeaseUnavailable(describe(&error)))?;
        Ok(found.map(|lease| Lease { record: record(&lease), version: version(&lease) }))
    }

    fn swap(
        &self,
        expected: Option<&LeaseVersion>,
        record: &LeaseRecord,
    ) -> Result<Option<LeaseVersion>, LeaseUnavailable> {
        let holder = record.holder.as_ref();
        let annotations = json!({
            ADDRESS: holder.and_then(|holder| holder.control_address.as_ref()),
            INCARNATION: holder.and_then(|holder| holder.incarnation),
            CLUSTER: record.landmark.and_then(|landmark| landmark.cluster).map(|id| id.to_string()),
            HEAD: record.landmark.map(|landmark| format!("{}:{}", landmark.sequence, landmark.hash)),
        });
        let spec = json!({
            "holderIdentity": holder.map(|holder| &holder.name),
            // The journal keeps the epoch rising past what a Lease can count.
            "leaseTransitions": record.transitions.0.min(i32::MAX as u32),
            "leaseDurationSeconds": record.duration.as_millis().div_ceil(1000).clamp(1, i32::MAX as u128) as u32,
            "acquireTime": MicroTime(record.acquired.timestamp()),
            "renewTime": MicroTime(record.renewed.timestamp()),
        });
        let write = async {
            match expected {
                // With a resourceVersion a patch is a compare-and-swap, and leaves others' labels alone.
                Some(LeaseVersion(version)) => {
                    let patch =
                        json!({"metadata": {"resourceVersion": version, "annotations": annotations}, "spec": spec});
                    self.api.patch(NAME, &patched_by(BROKER_MANAGER), &Patch::Merge(patch)).await
                }
                None => {
                    let mut annotations = annotations;
                    annotations.as_object_mut().into_iter().for_each(|set| set.retain(|_, value| !value.is_null()));
                    let lease = json!({"metadata": {"name": NAME, "annotations": annotations}, "spec": spec});
                    let lease = serde_json::from_value(lease).map_err(kube::Error::SerdeError)?;
                    self.api.create(&written_by(BROKER_MANAGER), &lease).await
                }
            }
        };
        match self.api_server.wait(PATIENCE, write).map_err(LeaseUnavailable)? {
            Ok(lease) => Ok(Some(version(&lease))),
            Err(error) if answered(&error, 409) || (answered(&error, 404) && expected.is_some()) => Ok(None),
            Err(error) => Err(LeaseUnavailable(describe(&error))),
        }
    }
}
