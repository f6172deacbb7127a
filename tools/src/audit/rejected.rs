//! What a deposed controller wrote.

use std::collections::VecDeque;

use tenure_journal::ids::WallTime;
use tenure_journal::{FilePosition, Staleness};

use super::wording::{Line, Tone, Wording};

pub(super) fn refusal(why: Staleness) -> &'static str {
    match why {
        Staleness::PastTheCut => "after it was fenced",
        Staleness::StaleEpoch => "with an epoch lower than one already applied",
    }
}

/// A rejected decision in words, each line marked so that none can be taken for history.
pub(super) fn lines(wording: &Wording<'_>, events: Vec<Line>, why: Staleness, at: FilePosition<'_>) -> Vec<Line> {
    let decision = wording.decision;
    let text = format!(
        "wrote its own #{} at controller epoch {}, {}; nobody applied it ({}, byte {})",
        decision.sequence,
        decision.epoch,
        refusal(why),
        at.path.file_name().unwrap_or_default().display(),
        at.position
    );
    let subject = wording.names.broker(decision.controller);
    let opening = Line { time: decision.time, sequence: None, subject, text, tone: Tone::Bad };
    let marked =
        |line: Line| Line { sequence: None, text: format!("rejected: {}", line.text), tone: Tone::Bad, ..line };
    [opening].into_iter().chain(events).map(marked).collect()
}

/// In the journal a rejected write lies before the election that deposed its writer. A story holds it back until its
/// time has come.
pub(super) struct Held<T>(VecDeque<(WallTime, T)>);

impl<T> Default for Held<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Held<T> {
    pub(super) fn hold(&mut self, written: WallTime, told: T) {
        self.0.push_back((written, told));
    }

    /// What was written before `time`; with no time, all that is left.
    pub(super) fn release(&mut self, time: Option<WallTime>) -> impl Iterator<Item = T> {
        let due = move |(written, _): &mut (WallTime, T)| time.is_none_or(|time| *written < time);
        std::iter::from_fn(move || self.0.pop_front_if(due)).map(|(_, told)| told)
    }
}
