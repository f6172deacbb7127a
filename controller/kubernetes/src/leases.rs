//! `tenure lease agent` and `tenure lease watch`: liveness of any host, by the rules of the controller's election.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, thread};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::json;
use tenure_controller::catalog::resource::is_object_name;
use tenure_controller::lease::Observer;
use tokio::time::Instant;

use crate::connection::{Connection, describe};
use crate::{controller_lease, watch};

const RENEW: Duration = Duration::from_secs(2);
const DURATION: Duration = Duration::from_secs(6);
/// An API server that is slower than this may be holding up renewals too.
const PATIENCE: Duration = Duration::from_secs(1);

/// A host name that, in lower case, can name a Lease.
#[derive(Clone, Debug)]
pub struct Host(String);

impl Host {
    fn lease(&self) -> String {
        self.0.trim_end_matches('.').to_ascii_lowercase()
    }
}

impl FromStr for Host {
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
pub fn keep(connection: &Connection, host: &Host) -> ! {
    let (name, host) = (&host.lease(), &host.0);
    let api: Api<Lease> = Api::namespaced(connection.client.clone(), &connection.namespace);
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
        let renewed = connection.wait(RENEW, api.patch(name, &params, &lease));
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

/// What became of a Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Seen { holder: Option<String> },
    Expired { silence: Duration },
    Renewing,
    Holder { from: Option<String>, to: Option<String> },
    Deleted,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = |holder: &Option<String>| holder.as_deref().unwrap_or("nobody").escape_debug().to_string();
        match self {
            Self::Seen { holder } => write!(f, "seen, held by {}", who(holder)),
            Self::Expired { silence } => write!(f, "expired: not renewed for {:.1} s", silence.as_secs_f64()),
            Self::Renewing => f.write_str("renewing again"),
            Self::Holder { from, to } => write!(f, "holder changed from {} to {}", who(from), who(to)),
            Self::Deleted => f.write_str("deleted"),
        }
    }
}

struct Tracked {
    observer: Observer<LeaseSpec>,
    expired: bool,
}

fn holder(spec: &LeaseSpec) -> Option<String> {
    spec.holder_identity.clone().filter(|holder| !holder.is_empty())
}

impl Tracked {
    /// Only a Lease that is held, and not known to have expired, can expire.
    fn deadline(&self) -> Option<Duration> {
        let spec = self.observer.seen();
        let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
        (!self.expired && holder(spec).is_some()).then(|| self.observer.expires_at(duration))
    }

    fn is_due(&self, now: Duration) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    /// Gives the holder its full duration again.
    fn excuse(&mut self, now: Duration) {
        self.observer = Observer::new(self.observer.seen().clone(), now);
    }

    fn observe(&mut self, spec: LeaseSpec, now: Duration) -> Vec<Change> {
        let (from, to) = (holder(self.observer.seen()), holder(&spec));
        let mut changes = Vec::new();
        if self.observer.observe(spec, now) {
            let revived = std::mem::take(&mut self.expired) && to.is_some();
            changes.extend((from != to).then_some(Change::Holder { from, to }));
            changes.extend(revived.then_some(Change::Renewing));
        } else if self.is_due(now) {
            self.expired = true;
            changes.push(Change::Expired { silence: now - self.observer.expires_at(Duration::ZERO) });
        }
        changes
    }
}

/// A watch that hangs is as silent as a dead host, so a Lease expires only if a fresh list shows it unchanged.
async fn excuse_unconfirmed(api: &Api<Lease>, tracked: &mut BTreeMap<String, Tracked>, now: Duration) {
    let listed = match tokio::time::timeout(PATIENCE, api.list(&ListParams::default())).await {
        Ok(listed) => listed.map_err(|error| describe(&error)),
        Err(_) => Err(format!("the API server did not answer within {PATIENCE:?}")),
    };
    let listed = listed.inspect_err(|problem| tracing::warn!("cannot tell whether a Lease has expired: {problem}"));
    let specs: BTreeMap<_, _> = listed.iter().flatten().map(|lease| (lease.name_any(), lease.spec.as_ref())).collect();
    for (name, known) in tracked {
        if listed.is_err() || (known.is_due(now) && specs.get(name) != Some(&Some(known.observer.seen()))) {
            known.excuse(now);
        }
    }
}

/// Tells `report` of each change to a Lease in the namespace, until that fails. It blocks.
pub fn observe<E>(
    connection: &Connection,
    mut report: impl FnMut(&str, Change) -> Result<(), E>,
) -> Result<Infallible, E> {
    connection.runtime.block_on(async {
        let api: Api<Lease> = Api::namespaced(connection.client.clone(), &connection.namespace);
        let mut mirrored = watch::mirror(api.clone(), watcher::Config::default());
        let (start, mut tracked) = (Instant::now(), BTreeMap::<String, Tracked>::new());
        loop {
            // While the watch is down, silence says nothing about the holders, so each gets its full duration after.
            let Some(mirror) = mirrored.borrow_and_update().clone().filter(|mirror| mirror.is_live) else {
                let _ = mirrored.changed().await;
                tracked.values_mut().for_each(|known| known.excuse(start.elapsed()));
                continue;
            };
            for (name, _) in tracked.extract_if(.., |name, _| !mirror.objects.contains_key(name)) {
                report(&name, Change::Deleted)?;
            }
            let now = start.elapsed();
            if tracked.values().any(|known| known.is_due(now)) {
                excuse_unconfirmed(&api, &mut tracked, now).await;
            }
            for (name, lease) in &mirror.objects {
                let spec = lease.spec.clone().unwrap_or_default();
                match tracked.get_mut(name) {
                    Some(known) => known.observe(spec, now).into_iter().try_for_each(|change| report(name, change))?,
                    None => {
                        report(name, Change::Seen { holder: holder(&spec) })?;
                        tracked.insert(name.clone(), Tracked { observer: Observer::new(spec, now), expired: false });
                    }
                }
            }
            drop(mirror);
            let _ = match tracked.values().filter_map(Tracked::deadline).min() {
                Some(deadline) => tokio::time::timeout_at(start + deadline, mirrored.changed()).await.ok(),
                None => Some(mirrored.changed().await),
            };
        }
    })
}
