//! What guards a log's end: the mark, the end in the fence, and the last tenure that the journal saw opened.

use std::path::Path;

use super::*;
use crate::Shortcut;
use crate::fenced::{CutOff, LogWriter, Tie, check_end, segment_path};
use crate::sim::{Disk, Harm};
use crate::volume::Access;

const LOG: &str = "/log";

/// The writer, and the payloads of the segment that it closed.
fn claim(volume: &Arc<dyn Volume>, epoch: u32, opened: Option<u32>) -> Result<(LogWriter, Vec<u8>), LogError> {
    let (by, opened, mut found) = (claimant(epoch as usize, epoch), opened.map(LogEpoch), Vec::new());
    let writer = LogWriter::claim_after(volume.clone(), LOG.as_ref(), &by, Tie::SameName, opened, |sealed| {
        found.clear();
        let Some(sealed) = sealed else { return Ok(Vec::new()) };
        sealed.segment.for_each_frame(sealed.segment.start(), sealed.cut, |frame| {
            found.extend(frame.payload);
            Ok(())
        })?;
        Ok(Vec::new())
    })?;
    Ok((writer, found))
}

/// Two tenures, of which the second has written `ab`.
fn written() -> (Arc<dyn Volume>, LogWriter) {
    let volume = Disk::default().mount(0);
    claim(&volume, 1, None).unwrap();
    let (mut writer, _) = claim(&volume, 2, Some(1)).unwrap();
    [b"a", b"b"].into_iter().for_each(|payload| _ = writer.append(&[payload]).unwrap());
    (volume, writer)
}

/// How many of the `guarded` harms lose a frame without a claim saying so.
fn silent_losses(volume: &dyn Volume, opened: Option<u32>, guarded: impl Fn(Harm) -> bool) -> usize {
    let mut losses = 0;
    Harm::each(volume, LOG.as_ref(), |volume, _, harm| match claim(volume, 3, opened) {
        Ok((_, found)) => losses += usize::from(guarded(harm) && found != b"ab"),
        Err(error) => {
            assert!(matches!(error, LogError::Damaged(_)), "{harm:?}: {error}");
            assert!(claim(volume, 4, opened).is_err(), "{harm:?}: the first refusal destroyed its own evidence");
        }
    });
    losses
}

fn losses_once_idle() -> usize {
    let (volume, mut writer) = written();
    writer.mark(&[]).unwrap();
    silent_losses(&*volume, None, |harm| matches!(harm, Harm::FlippedAt(_)))
}

fn losses_once_closed() -> usize {
    let (volume, writer) = written();
    writer.close(Offset(0)).unwrap();
    silent_losses(&*volume, None, |_| true)
}

fn losses_once_journalled() -> usize {
    silent_losses(&*written().0, Some(2), |harm| harm == Harm::Removed)
}

#[test]
fn no_frame_goes_in_silence_once_its_log_is_idle_closed_or_known_to_the_journal() {
    assert_eq!([losses_once_idle(), losses_once_closed(), losses_once_journalled()], [0; 3]);
}

#[test]
#[cfg(debug_assertions)]
fn each_of_the_three_safeguards_is_needed() {
    assert_ne!(Shortcut::NoIdleMark.take(losses_once_idle), 0);
    assert_ne!(Shortcut::NoEndRecord.take(losses_once_closed), 0);
    assert_ne!(Shortcut::NoOpenedCheck.take(losses_once_journalled), 0);
}

#[test]
fn a_segment_that_a_writer_rolled_to_cannot_vanish_once_it_is_idle() {
    let (volume, mut writer) = written();
    writer.roll(Vec::new()).unwrap();
    writer.mark(&[]).unwrap();
    assert!(!writer.needs_mark());
    check_end(&*volume, LOG.as_ref()).unwrap();
    volume.remove(writer.segment().path()).unwrap();
    for refused in [check_end(&*volume, LOG.as_ref()), claim(&volume, 3, Some(2)).map(drop)] {
        assert!(matches!(refused, Err(LogError::Damaged(damage)) if damage.path == writer.segment().path()));
    }
}

#[test]
fn a_mark_is_not_marked_and_a_deposed_writer_leaves_neither_a_mark_nor_an_end() {
    let (volume, mut writer) = written();
    writer.mark(&[]).unwrap();
    let end = writer.end();
    writer.mark(&[]).unwrap();
    assert_eq!(writer.end(), end);

    writer.append(&[b"c"]).unwrap();
    let (closing, path) = (writer.closing(Offset(0)).unwrap(), writer.segment().path().to_owned());
    let (mut heir, _) = claim(&volume, 3, Some(2)).unwrap();
    let files = || [&path, &Path::new(LOG).join("fence")].map(|path| volume.read(path).unwrap());
    let before = files();
    assert!(matches!(writer.mark(&[]), Err(LogError::Fenced { .. })));
    closing.record().unwrap();
    assert_eq!(files(), before);
    heir.append(&[b"d"]).unwrap();
}

fn tear(volume: &dyn Volume, path: &Path, position: u64) {
    volume.open(path, Access::Write).unwrap().write_at(position, b"torn").unwrap();
}

#[test]
fn a_cut_is_reported_again_until_the_journal_has_heard_from_a_later_tenure() {
    let (volume, writer) = written();
    tear(&*volume, writer.segment().path(), writer.end());
    let cut = CutOff { segment: SegmentNumber(1), writer: claimant(2, 2), position: writer.end(), bytes: 4 };
    for (epoch, opened, is_reported) in [(3, 2, true), (4, 2, true), (5, 4, false)] {
        let (heir, _) = claim(&volume, epoch, Some(opened)).unwrap();
        assert_eq!(heir.cut_off(), Vec::from_iter(is_reported.then(|| cut.clone())), "at epoch {epoch}");
    }
}

#[test]
fn the_journal_notes_its_own_cut_in_the_next_decision() {
    let site = Site::new();
    decide(&mut site.claim(0, 1).unwrap(), "a").unwrap();
    tear(&*site.volume, &site.segment(0), std::fs::metadata(site.segment(0)).unwrap().len());
    let mut journal = site.claim(1, 2).unwrap();
    let [first, second] = [0, 1].map(|_| journal.stage(WallTime(0), Cause::Election, Vec::new()).events);
    assert!(matches!(&first[..], [Event::Noted { note, .. }] if note.kind == CutOff::KIND), "{first:?}");
    assert_eq!(second, []);
}

#[test]
fn a_closed_journal_is_whole_or_refused_whatever_befalls_it() {
    let (volume, folders) = (Disk::default().mount(0), Layout::new("/volume").folders());
    let claim = |volume: &Arc<dyn Volume>, epoch| {
        Journal::claim(volume.clone(), &folders, &claimant(0, epoch), &Cursor::default())
    };
    for (epoch, group) in [(1, "a"), (2, "b")] {
        let mut journal = claim(&volume, epoch).unwrap();
        decide(&mut journal, group).unwrap();
        journal.closing().unwrap().record().unwrap();
    }
    Harm::each(&*volume, &folders.journal, |volume, path, harm| {
        let is_harmless = path.ends_with("fence");
        if path == segment_path(&folders.journal, SegmentNumber(1)) {
            assert!(check_end(&**volume, &folders.journal).is_err() || matches!(harm, Harm::FlippedAt(_)), "{harm:?}");
        }
        let mut tailer = Tailer::open(volume.clone(), &folders);
        let read = tailer.poll(|_, _| {}).map(|()| tailer.cursor().state().clone());
        for outcome in [read, claim(volume, 3).map(|journal| journal.state().clone())] {
            match outcome {
                Ok(state) => assert!(is_harmless && groups(&state) == ["a", "b"], "{}: {harm:?}", path.display()),
                Err(error) => assert!(!is_harmless && matches!(error, LogError::Damaged(_)), "{harm:?}: {error}"),
            }
        }
    });
}
