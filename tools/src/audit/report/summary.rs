//! The top of the page: what happened, in sentences.

use std::collections::BTreeSet;

use serde::Serialize;
use tenure_journal::ids::WallTime;
use tenure_journal::state::Head;

use super::timeline::{IncidentKind, Tenure, Timeline};
use crate::audit::wording::Tone;
use crate::audit::words::{count, duration, list, number, plain};
use crate::audit::zone::Zone;

/// The page lists the latest this many.
const INCIDENTS_LISTED: usize = 500;

pub(super) struct Summary {
    pub(super) period: String,
    pub(super) sentences: Vec<String>,
    pub(super) figures: Vec<Figure>,
    pub(super) incidents: Vec<Highlight>,
    pub(super) damage: Option<String>,
    pub(super) head: Head,
}

pub(super) struct Figure {
    pub(super) value: String,
    pub(super) label: String,
    pub(super) alarming: bool,
}

#[derive(Serialize)]
pub(super) struct Highlight {
    pub(super) time: String,
    pub(super) subject: String,
    pub(super) text: String,
    pub(super) effect: String,
    #[serde(skip)]
    pub(super) tone: Tone,
    /// Where the page goes when it is chosen.
    #[serde(skip)]
    pub(super) decision: usize,
    #[serde(skip)]
    pub(super) span: [WallTime; 2],
}

/// What one incident did to partitions.
#[derive(Clone, Default)]
struct Effect {
    moved: usize,
    heirs: BTreeSet<usize>,
    longest_ms: Option<u64>,
    /// Some partition's time unserved has no bound.
    unbounded: bool,
    end: WallTime,
}

impl Effect {
    fn add(&mut self, tenure: &Tenure) {
        self.moved += 1;
        self.heirs.extend(tenure.broker);
        self.longest_ms = self.longest_ms.max(tenure.unserved_ms());
        self.unbounded |= tenure.unserved_ms().is_none();
        self.end = self.end.max(tenure.opened.unwrap_or(tenure.at));
    }

    fn words(&self, timeline: &Timeline) -> String {
        let heirs = match self.heirs.len() {
            0 => return String::new(),
            1..=3 => list(BTreeSet::from_iter(self.heirs.iter().map(|heir| &timeline.brokers[*heir].name))),
            many => count(many, "broker"),
        };
        let unserved =
            self.longest_ms.filter(|_| !self.unbounded).map(|ms| format!(", unserved for at most {}", duration(ms)));
        format!("{} went to {heirs}{}.", count(self.moved, "partition"), unserved.unwrap_or_default())
    }
}

impl Summary {
    pub(super) fn of(timeline: &Timeline, damage: Option<String>, zone: &Zone) -> Self {
        let topics = || timeline.topics.iter().filter(|topic| !topic.slots);
        let partitions = || topics().flat_map(|topic| topic.partitions.iter().enumerate().map(move |row| (topic, row)));
        let mut effects = vec![Effect::default(); timeline.incidents.len()];
        let (mut moves, mut untimed, mut longest) = (0_usize, 0_usize, None::<(u64, &String, usize)>);
        for (topic, (index, tenures)) in partitions() {
            for tenure in tenures.iter().filter(|tenure| tenure.moved) {
                moves += 1;
                untimed += usize::from(tenure.opened.is_some() && tenure.unserved_ms().is_none());
                if tenure.unserved_ms() > longest.map(|(ms, ..)| ms) {
                    longest = tenure.unserved_ms().map(|ms| (ms, &topic.name, index));
                }
                tenure.incident.into_iter().for_each(|incident| effects[incident].add(tenure));
            }
        }
        let last = || partitions().filter_map(|(_, (_, tenures))| tenures.last()).filter(|last| last.broker.is_some());
        let unserved = last().filter(|last| last.opened.is_none() || last.stranded.is_some()).count();
        let of_kind = |kind| timeline.incidents.iter().filter(|incident| incident.kind == kind).count();
        let [deaths, drains, elections] =
            [IncidentKind::Death, IncidentKind::Drain, IncidentKind::Election].map(of_kind);
        let rejected = timeline.decisions.iter().filter(|decision| decision.rejected).count();

        let happened =
            [(deaths, "broker death"), (drains, "drain"), (elections, "controller change"), (moves, "partition move")];
        let happened: Vec<_> = happened.iter().filter(|(n, _)| *n > 0).map(|(n, what)| count(*n, what)).collect();
        let mut sentences = vec![match happened.is_empty() {
            true => "No broker failed, and no partition moved.".into(),
            false => format!("The cluster saw {}.", list(happened)),
        }];
        sentences.extend(longest.map(|(ms, topic, index)| {
            format!("The longest takeover, of {topic}-{index}, left it unserved for at most {}.", duration(ms))
        }));
        if untimed > 0 {
            sentences.push(format!("For {} the journal does not show when service stopped.", count(untimed, "move")));
        }
        if rejected > 0 {
            sentences.push(format!("Nobody applied the {} written out of turn.", count(rejected, "decision")));
        }
        sentences.push(match (unserved, last().count()) {
            (_, 0) => "At the end there were no partitions.".into(),
            (0, all) => format!("At the end every partition was served ({} in all).", number(all)),
            (some, all) => format!("At the end nobody served {} of {}.", number(some), count(all, "partition")),
        });

        let figure = |value, label: &str, alarming| Figure { value, label: label.into(), alarming };
        let counted =
            |n: usize, noun: &str| figure(number(n), &format!("{noun}{}", if n == 1 { "" } else { "s" }), false);
        let figures = vec![
            counted(deaths, "broker death"),
            counted(elections, "controller change"),
            counted(moves, "partition move"),
            figure(longest.map_or("–".into(), |(ms, ..)| format!("≤ {}", duration(ms))), "longest unserved", false),
            figure(number(unserved), "unserved at the end", unserved > 0),
        ];
        let one_day = zone.day(timeline.from) == zone.day(timeline.to);
        let skipped = timeline.incidents.len().saturating_sub(INCIDENTS_LISTED);
        if skipped > 0 {
            sentences.push(format!("The list below leaves out the first {}.", count(skipped, "incident")));
        }
        let incidents = timeline.incidents.iter().zip(effects).skip(skipped).map(|(incident, effect)| Highlight {
            time: if one_day { zone.clock(incident.line.time) } else { zone.full(incident.line.time) },
            subject: incident.line.subject.clone(),
            text: plain(&incident.line.text),
            effect: effect.words(timeline),
            tone: incident.line.tone,
            decision: incident.decision,
            span: [incident.from, effect.end.max(incident.at)],
        });
        let (period, incidents) = (zone.span(timeline.from, timeline.to), incidents.collect());
        Self { period, sentences, figures, incidents, damage: damage.as_deref().map(plain), head: timeline.head }
    }
}
