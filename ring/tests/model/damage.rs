//! No content of a ring's memory makes either end panic or hang.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::Record;
use flightline_ring::sync::AtomicU64;
use flightline_ring::{Damaged, LayoutError, Records, Ring, WORD, WhenFull};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::reader::{NO_EVENTS, batch, new_file, new_track, snapshot};
use crate::rig::with_rig;
use crate::script::{Action, Setup, Step, script, setup};
use crate::stream::{plain, times};
use crate::trace::blocks_of;

#[derive(Clone, Debug)]
enum Harm {
    Set(u64),
    Flip(u32),
    /// Every word that has this one's value gets another, which keeps a number and its copies in step.
    Renumber(u64),
    /// The two words here are repeated this often.
    Smear(usize),
}

fn harms() -> impl Strategy<Value = Vec<(Index, Harm)>> {
    let edge = (select(&[0u64, 1 << 22, 1 << 32, 1 << 42, 1 << 63][..]), -2..12i64);
    let word = prop_oneof![any::<u64>(), edge.prop_map(|(edge, by)| edge.wrapping_add_signed(by))];
    let harm = prop_oneof![
        word.clone().prop_map(Harm::Set),
        prop_oneof![0..4u32, 0..64u32].prop_map(Harm::Flip),
        word.prop_map(Harm::Renumber),
        (1..400usize).prop_map(Harm::Smear),
    ];
    vec((any::<Index>(), harm), 1..4)
}

fn inflict(memory: &[AtomicU64], at: usize, harm: &Harm) {
    let old = memory[at].load(Relaxed);
    match *harm {
        Harm::Set(word) => memory[at].store(word, Relaxed),
        Harm::Flip(bit) => memory[at].store(old ^ 1 << bit, Relaxed),
        Harm::Renumber(new) => {
            memory.iter().filter(|word| word.load(Relaxed) == old).for_each(|word| word.store(new, Relaxed))
        }
        Harm::Smear(count) => {
            for words in memory[at..].windows(3).take(2 * count) {
                words[2].store(words[0].load(Relaxed), Relaxed);
            }
        }
    }
}

/// Reads `ring` in every way. Whatever reaches a file must at least be whole records in whole blocks.
fn read(ring: Ring<'_>) {
    assert!(ring.used_bytes() <= ring.geometry().words() * WORD);
    assert!(ring.identity().name().len() <= 16);
    for (epoch, skipped) in [(0, 0), (0, 4), (1, 0)] {
        if let Ok((file, _)) = snapshot(ring, epoch, skipped) {
            assert!(!blocks_of(&file).is_empty());
        }
    }
    let (mut room, mut file) = (vec![0; ring.geometry().chunk_words * WORD], new_file());
    let _ =
        new_track(ring).write(batch(ring, Records::Unread(&mut room), true), &mut { NO_EVENTS }, &mut file);
    file.flush();
    blocks_of(&file.output);
}

fn any_setup() -> impl Strategy<Value = Setup> {
    select(&[WhenFull::Overwrite, WhenFull::Drop, WhenFull::Wait][..]).prop_flat_map(setup)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_ring_is_read_without_harm(setup in any_setup(), script in script(), trials in vec(harms(), 12)) {
        with_rig(setup, |rig, memory| {
            let (before, after) = script.split_at(script.len() / 2);
            rig.run(before);
            rig.world().epoch.set(1);
            rig.run(after);
            let in_use: Vec<usize> = (0..memory.len()).filter(|&at| at < 24 || memory[at].load(Relaxed) != 0).collect();
            let bookkeeping = in_use.partition_point(|&at| at < setup.geometry.bookkeeping_words());
            for (trial, harms) in trials.iter().enumerate() {
                let copy: Vec<_> = memory.iter().map(|word| AtomicU64::new(word.load(Relaxed))).collect();
                let targets = if trial % 2 == 0 { &in_use[..bookkeeping] } else { &in_use };
                harms.iter().for_each(|(place, harm)| inflict(&copy, *place.get(targets), harm));
                if let Ok(ring) = Ring::open(&copy) {
                    read(ring);
                }
            }
        });
    }

    /// The runtime takes back the memory of a stopped recording while its threads may be in the middle of it.
    #[test]
    fn a_producer_outlives_the_wiping_of_its_ring(setup in any_setup(), before in script(), after in script()) {
        with_rig(setup, |rig, memory| {
            rig.run(&before);
            memory.iter().for_each(|word| word.store(0, Relaxed));
            rig.checks = false;
            rig.run(&after);
            assert_eq!(Ring::open(memory).err(), Some(LayoutError::NotARing));
        });
    }
}

#[test]
fn a_cut_ring_is_refused() {
    with_rig(plain(WhenFull::Drop, 16, 2, 4), |_, memory| {
        assert!(Ring::open(memory).is_ok());
        assert!((0..memory.len()).all(|length| Ring::open(&memory[..length]).is_err()));
    });
}

/// What becomes of a snapshot whose records, after one entry, are `words` over and over.
fn snapshot_of_repeated(words: &[u64]) -> Result<(), Damaged> {
    let setup = plain(WhenFull::Overwrite, 4096, 2, 4);
    with_rig(setup, |rig, memory| {
        rig.run(&[Step::new(1, Action::Enter)]);
        rig.run(&times(1000, &[Step::new(1, Action::Enter), Step::new(1, Action::Exit(0))]));
        let records = &memory[setup.geometry.bookkeeping_words() + 1..][..2000];
        records.iter().zip(words.iter().cycle()).for_each(|(slot, &word)| slot.store(word, Relaxed));
        snapshot(rig.ring, 0, 0).map(drop)
    })
}

#[test]
fn records_that_no_producer_writes_are_damage() {
    let mut argument = vec![];
    Record::CallArgument { value: 0 }.encode(&mut argument);
    let (entry, exit, tail_exit, unknown_kind) = (0x20, 0x22, 0x24, 0x28);
    assert_eq!(snapshot_of_repeated(&[entry, exit]), Ok(()));
    for words in
        [[argument[0].into(), 0], [tail_exit, exit], [unknown_kind, exit], [exit, exit], [entry, entry]]
    {
        assert_eq!(snapshot_of_repeated(&words), Err(Damaged), "{words:x?}");
    }
}
