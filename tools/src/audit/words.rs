//! Numbers, durations and other people's text, as a sentence shows them.

use std::fmt::Display;

use tenure_journal::ids::WallTime;

/// `3,000`
pub(crate) fn number(value: impl TryInto<u64>) -> String {
    indicatif::HumanCount(value.try_into().unwrap_or(u64::MAX)).to_string()
}

/// `1 partition`, `3,000 partitions`
pub(crate) fn count(value: impl TryInto<u64>, noun: &str) -> String {
    let value = number(value);
    let ending = match (value.as_str(), noun.ends_with("ch")) {
        ("1", _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{value} {noun}{ending}")
}

/// `4 ms`, `2.8 s`, `14m 32s`
pub(crate) fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{:#}", jiff::SignedDuration::from_secs((ms / 1000).cast_signed())),
    }
}

/// Milliseconds from one time to another, unless a clock stepped back between them.
pub(crate) fn elapsed(from: WallTime, to: WallTime) -> Option<u64> {
    to.0.checked_sub(from.0)?.try_into().ok()
}

/// `a`, `a and b`, `a, b and c`
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Escapes whatever could move a terminal's cursor, start a line or reorder the text around it.
pub(crate) fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

/// ` Did you mean orders?`, or nothing if no known name is close.
pub(crate) fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase());
    let scored = known.into_iter().map(|name| (likeness(name), name));
    let closest = scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0));
    closest.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default()
}
