//! A stretch of the history, in the form that the page draws.

mod builder;

use serde::Serialize;
use tenure_journal::ids::{ControllerEpoch, LeaderEpoch, Offset, Sequence, WallTime};
use tenure_journal::state::Head;

use crate::audit::wording::{Line, Tone};
use crate::audit::words::elapsed;

/// Brokers and decisions are referred to by their places in these lists. No `at` is earlier than one before it, even
/// where a clock stepped back.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Timeline {
    pub(super) from: WallTime,
    pub(super) to: WallTime,
    zone: (String, i32),
    pub(super) brokers: Vec<BrokerLane>,
    pub(super) topics: Vec<TopicLanes>,
    pub(super) decisions: Vec<Told>,
    #[serde(skip)]
    pub(super) incidents: Vec<Incident>,
    #[serde(skip)]
    pub(super) head: Head,
}

#[derive(Default, Serialize)]
pub(super) struct BrokerLane {
    pub(super) name: String,
    health: Vec<Spell>,
    terms: Vec<Term>,
}

/// `decision` is absent, here and below, for what was already so when the stretch began.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spell {
    at: WallTime,
    health: &'static str,
    decision: Option<usize>,
    last_seen: Option<WallTime>,
}

#[derive(Serialize)]
struct Term {
    at: WallTime,
    until: Option<WallTime>,
    epoch: ControllerEpoch,
    decision: Option<usize>,
}

#[derive(Default, Serialize)]
pub(super) struct TopicLanes {
    pub(super) name: String,
    /// The group slots are drawn as one more topic.
    pub(super) slots: bool,
    pub(super) partitions: Vec<Vec<Tenure>>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tenure {
    pub(super) at: WallTime,
    /// Absent while its topic is deleted.
    pub(super) broker: Option<usize>,
    epoch: LeaderEpoch,
    pub(super) decision: Option<usize>,
    why: &'static str,
    for_balance: bool,
    /// Whether it took over from another tenure.
    pub(super) moved: bool,
    pub(super) unserved_from: Option<WallTime>,
    pub(super) opened: Option<WallTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_offset: Option<Offset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Its leader was dead or stopped from then on, and nobody inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stranded: Option<WallTime>,
    #[serde(skip)]
    assigned: Sequence,
    /// What took it from its predecessor.
    #[serde(skip)]
    pub(super) incident: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Told {
    pub(super) sequence: Sequence,
    at: WallTime,
    time: WallTime,
    by: String,
    epoch: ControllerEpoch,
    pub(super) rejected: bool,
    lines: Vec<(String, String, Tone)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IncidentKind {
    Death,
    Drain,
    Election,
    Other,
}

/// Something that the summary mentions.
pub(super) struct Incident {
    pub(super) kind: IncidentKind,
    pub(super) from: WallTime,
    pub(super) at: WallTime,
    pub(super) decision: usize,
    pub(super) line: Line,
}

impl Tenure {
    pub(super) fn unserved_ms(&self) -> Option<u64> {
        elapsed(self.unserved_from?, self.opened?).filter(|_| self.moved)
    }
}
