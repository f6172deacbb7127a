//! Runs the election, and tells the other workers how it stands.

use std::sync::Arc;
use std::time::Duration;

use super::Plane;
use crate::election::{Election, Stance};
use crate::lease::Holder;
use crate::message::Condition;

/// A broker with no controller looks at the Lease this often at first, and then less and less.
const EAGER: Duration = Duration::from_millis(10);

pub(super) struct Seat {
    plane: Arc<Plane>,
    election: Election,
    patience: Duration,
    store_is_down: bool,
}

impl Seat {
    pub(super) fn new(plane: Arc<Plane>) -> Self {
        let (settings, registration) = (&plane.settings, &plane.settings.registration);
        let control_address = Some(registration.control_address.clone());
        let me = Holder {
            name: registration.name.to_string(),
            incarnation: Some(registration.incarnation),
            control_address,
        };
        let election = Election::new(settings.platform.lease.clone(), me, settings.timeouts);
        Self { plane, election, patience: EAGER, store_is_down: false }
    }

    pub(super) fn step(&mut self) -> Duration {
        let plane = &*self.plane;
        let condition = plane.condition();
        if let (Condition::Unhealthy(why), Some(mandate)) = (&condition, self.election.mandate()) {
            tracing::warn!(why, "unhealthy, so giving up the Lease");
            plane.step_down(mandate.epoch);
        }
        let stance = {
            let facts = plane.facts.lock();
            // A broker whose name another process has taken since it started must not take the Lease from it.
            let journalled =
                facts.cursor.state().brokers().get(&plane.name().node_id()).map(|row| row.registration.incarnation);
            let owns_name = journalled
                .is_none_or(|journalled| journalled == plane.incarnation() || Some(journalled) == facts.replaces);
            let stands = condition == Condition::Healthy
                && owns_name
                && facts.twin.is_none()
                && plane.now() >= facts.abstain_until;
            Stance {
                stands,
                journal_epoch: facts.cursor.epoch(),
                crashed: facts.crashed,
                ended: facts.ended,
                offer_until: facts.offer_until,
            }
        };
        match (self.election.step(stance, &|| plane.settings.clock.now()), self.store_is_down) {
            (Ok(()), true) => tracing::info!("the Lease can be reached again"),
            (Err(error), false) => {
                tracing::warn!(%error, "the Lease cannot be reached; no new controller can be elected meanwhile")
            }
            _ => return self.publish(),
        }
        self.store_is_down = !self.store_is_down;
        self.publish()
    }

    fn publish(&mut self) -> Duration {
        let (plane, now) = (&*self.plane, self.plane.now());
        let mut facts = plane.facts.lock();
        let mandate = self.election.mandate().filter(|mandate| mandate.epoch > facts.ended);
        if facts.mandate != mandate {
            facts.mandate = mandate;
            facts.inputs.clear();
            plane.bells.driver.ring();
        }
        facts.lease = self.election.record().cloned();
        facts.vacant_since = self.election.is_vacant().then(|| facts.vacant_since.unwrap_or(now));
        plane.bells.member.ring();

        let usual = plane.settings.timeouts.renew / 2;
        let wait = if facts.stream.is_established() || mandate.is_some() {
            self.patience = EAGER;
            usual
        } else {
            self.patience = (self.patience * 3 / 2).min(usual);
            self.patience
        };
        self.election.deadline().filter(|deadline| *deadline > now).map_or(wait, |deadline| wait.min(deadline - now))
    }
}
