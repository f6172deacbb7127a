//! Tells what becomes of every Lease in a namespace.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::ListParams;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use tenure_controller::lease::Observer;
use tokio::time::Instant;

use crate::api_server::{ApiServer, describe, within};
use crate::watch;

/// An API server that is slower than this may be holding up renewals too.
const PATIENCE: Duration = Duration::from_secs(1);

/// What became of a Lease.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeaseEvent {
    Seen { holder: Option<String> },
    Expired { silence: Duration },
    Renewing,
    Holder { from: Option<String>, to: Option<String> },
    Deleted,
}

impl fmt::Display for LeaseEvent {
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

    fn observe(&mut self, spec: LeaseSpec, now: Duration) -> Vec<LeaseEvent> {
        let (from, to) = (holder(self.observer.seen()), holder(&spec));
        let mut changes = Vec::new();
        if self.observer.observe(spec, now) {
            let revived = std::mem::take(&mut self.expired) && to.is_some();
            changes.extend((from != to).then_some(LeaseEvent::Holder { from, to }));
            changes.extend(revived.then_some(LeaseEvent::Renewing));
        } else if self.is_due(now) {
            self.expired = true;
            changes.push(LeaseEvent::Expired { silence: now - self.observer.expires_at(Duration::ZERO) });
        }
        changes
    }
}

/// A watch that hangs is as silent as a dead host, so a Lease expires only if a fresh list shows it unchanged.
async fn excuse_unconfirmed(api: &Api<Lease>, tracked: &mut BTreeMap<String, Tracked>, now: Duration) {
    let listed = within(PATIENCE, api.list(&ListParams::default())).await;
    let listed = listed.and_then(|answer| answer.map_err(|error| describe(&error)));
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
    api_server: &ApiServer,
    mut report: impl FnMut(&str, LeaseEvent) -> Result<(), E>,
) -> Result<Infallible, E> {
    api_server.runtime.block_on(async {
        let api: Api<Lease> = Api::namespaced(api_server.client.clone(), &api_server.namespace);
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
                report(&name, LeaseEvent::Deleted)?;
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
                        report(name, LeaseEvent::Seen { holder: holder(&spec) })?;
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
