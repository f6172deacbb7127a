//! Truncation and a flipped bit, at every byte of a small journal.

use std::fs;

use super::*;
use crate::fenced::{FRAME_HEADER_LEN, Frame};
use crate::payload;

const GROUPS: [&str; 4] = ["a", "b", "c", "d"];

/// Two segments of two decisions each.
fn small_journal() -> Site {
    let site = Site::new();
    for (epoch, groups) in (1..).zip(GROUPS.chunks(2)) {
        let mut journal = site.claim(0, epoch).unwrap();
        groups.iter().for_each(|group| decide(&mut journal, group).unwrap());
    }
    site
}

/// Both readers must agree, and must answer with a true prefix of the history.
fn read(site: &Site) -> (usize, Option<crate::Damage>) {
    let (state, outcome) = site.replay();
    let mut tailer = site.tailer();
    assert_eq!(tailer.poll(|_, _| {}).is_ok(), outcome.is_ok());
    assert_eq!(tailer.cursor().state(), &state);
    assert_eq!(groups(&state), GROUPS[..state.groups().len()]);
    let damage =
        outcome.err().map(|error| if let LogError::Damaged(damage) = error { damage } else { panic!("{error}") });
    (state.groups().len(), damage)
}

#[test]
fn a_flipped_bit_is_damage_at_a_named_place_unless_it_is_in_the_last_frame() {
    let site = small_journal();
    for path in [site.segment(0), site.segment(1)] {
        let whole = fs::read(&path).unwrap();
        for position in 0..whole.len() {
            let mut bytes = whole.clone();
            bytes[position] ^= 1 << (position % 8);
            fs::write(&path, bytes).unwrap();
            match read(&site) {
                // The last commit mark looks torn, so its decision waits for the next claim.
                (3, None) => {
                    assert!(path == site.segment(1) && position >= whole.len() - FRAME_HEADER_LEN, "{position}")
                }
                (_, Some(damage)) => assert!(
                    damage.path == path && (damage.position..damage.position + 100).contains(&(position as u64))
                        || damage.position == 0,
                    "{damage}"
                ),
                (_, None) => panic!("a flipped bit at byte {position} of {} went unnoticed", path.display()),
            }
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn a_truncated_segment_is_damage_if_it_is_sealed_and_a_torn_write_if_it_is_the_last() {
    let site = small_journal();
    let header_len =
        crate::fenced::Segment::open(&*site.volume, &site.layout.journal(), SegmentNumber(1)).unwrap().start() as usize;
    for (path, is_last) in [(site.segment(0), false), (site.segment(1), true)] {
        let (whole, mut applied_before) = (fs::read(&path).unwrap(), 0);
        for len in 0..whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            let (applied, damage) = read(&site);
            assert_eq!(
                damage.map(|damage| damage.path),
                (!is_last || len < header_len).then(|| path.clone()),
                "at {len}"
            );
            assert!((applied_before..GROUPS.len()).contains(&applied), "at {len}");
            applied_before = applied;
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn a_claim_after_a_torn_write_keeps_every_whole_frame_and_the_torn_bytes() {
    for (torn, kept) in [(1, 4), (FRAME_HEADER_LEN, 4), (FRAME_HEADER_LEN + 1, 3)] {
        let site = small_journal();
        let whole = fs::read(site.segment(1)).unwrap();
        fs::write(site.segment(1), &whole[..whole.len() - torn]).unwrap();
        assert_eq!(site.claim(1, 3).unwrap().state().groups().len(), kept);
        assert_eq!(read(&site), (kept, None));
        assert_eq!(fs::read(site.segment(1)).unwrap(), whole[..whole.len() - torn]);
    }
}

#[test]
fn a_tailer_that_reads_zeros_reads_again() {
    let site = small_journal();
    let whole = fs::read(site.segment(1)).unwrap();
    let mut zeroed = whole.clone();
    zeroed[whole.len() - 40..].fill(0);
    fs::write(site.segment(1), zeroed).unwrap();
    let mut tailer = site.tailer();
    tailer.poll(|_, _| {}).unwrap();
    assert_eq!(groups(tailer.cursor().state()), GROUPS[..3]);
    fs::write(site.segment(1), whole).unwrap();
    tailer.poll(|_, _| {}).unwrap();
    assert_eq!(groups(tailer.cursor().state()), GROUPS);
}

#[test]
fn a_missing_segment_is_damage_and_a_stranger_in_the_folder_is_not() {
    let site = small_journal();
    for stranger in [".nfs0001", "00000000000000000001.log~", "7.log"] {
        fs::write(site.layout.journal().join(stranger), "x").unwrap();
    }
    site.claim(0, 3).unwrap();
    assert_eq!(read(&site), (4, None));
    assert!(site.layout.journal().join("7.log").exists());
    fs::remove_file(site.segment(1)).unwrap();
    assert_eq!(read(&site).1.unwrap().path, site.segment(1));
}

#[test]
fn the_decision_decoder_survives_mutated_input() {
    let valid = super::format::every_kind_of_decision();
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut payload = valid.clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..payload.len());
            match rng.u8(..8) {
                0 => payload.truncate(at + 1),
                1 => drop(payload.splice(at..at, [0xFD, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, rng.u8(..)])),
                _ => payload[at] = rng.u8(..),
            }
        }
        match payload::decode("fuzz".as_ref(), Frame { position: 0, payload: &payload }) {
            Ok(records) => drop(records.iter().fold(ClusterState::default(), |mut state, record| {
                let _ = state.apply(&record.decision, record.hash);
                state
            })),
            Err(_) => refused += 1,
        }
    }
    assert!((1..20_000).contains(&refused), "{refused}");
}
