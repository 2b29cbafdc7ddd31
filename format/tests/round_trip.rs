//! Whatever is encoded decodes to itself, and no cut or garbage makes a decoder panic or guess.

use flightline_format::event::*;
use flightline_format::{
    CallKind, DecodeError, FunctionRecord, Header, Ids, Mode, Record, Text, Value, glob_matches,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(0xf11e), failure_persistence: None, ..Default::default() }
}

fn every_record(number: u64, payload: &[u8]) -> Vec<(Record<'_>, u16)> {
    let small = number as u32;
    let kind = CallKind::from_number((number >> 40) as u8 & 3).unwrap();
    let function = FunctionRecord { kind, function: small & FunctionRecord::MAX_ID, delta: !small };
    vec![
        (Record::Function(function), 5),
        (Record::NewBuffer { tid: small }, 5),
        (Record::EndOfBuffer, 1),
        (Record::NewCpu { cpu: !small as u16, ticks: number }, 5),
        (Record::TscWrap { ticks: number }, 5),
        (Record::WallTime { seconds: number, microseconds: !small }, 5),
        (Record::CustomAt { ticks: number, payload }, 3),
        (Record::Custom { delta: small as i32, payload }, 5),
        (Record::CallArgument { value: number }, 5),
        (Record::BufferExtents { size: number }, 5),
        (Record::Typed { delta: small as i32, event_type: !small as u16, payload }, 5),
        (Record::Pid { pid: small }, 5),
    ]
}

fn every_event<'a>([a, b, c, d]: [u64; 4], name: Text<'a>, file: Text<'a>, letter: char) -> Vec<Event<'a>> {
    let (id, line, flag) = (a as u32, b as u32, c & 1 == 0);
    fn pick<T: Copy>(all: &[T], by: u64) -> T {
        all[by as usize % all.len()]
    }
    let mut events = vec![
        Event::Anchor { version: a as u16 },
        Event::Process {
            origin: pick(Origin::ALL, a),
            clock: pick(ClockSource::ALL, b),
            recording: c,
            part: id,
            program: name,
            build_id: file,
            boot_id: name,
            host: Some(file),
        },
        Event::Thread { os_tid: id, name },
        Event::Function { id, line, name, file },
        Event::Site { id, line, file },
        Event::Clock { ticks: a, monotonic_ns: b, wall_ns: c },
        Event::Gap { cause: pick(GapCause::ALL, a), calls: a, events: b, from: c, to: d },
        Event::Stall { from: a, to: b },
        Event::Clipped { count: id },
        Event::Abandoned { count: id },
        Event::Caller { site: id },
        Event::Property { key: name, value: Value::Text(file) },
        Event::Counter { name, value: Value::Float(a as f64 / 3.0) },
        Event::FrameBegin { id: a, name },
        Event::FrameEnd { id: a, duration: b, name },
        Event::Poll { task: a, first: flag },
        Event::TaskEnd { task: a, function: line, outcome: pick(TaskOutcome::ALL, c) },
        Event::MarkNote { cut: flag, empty: !flag },
        Event::OffCpu { state: pick(OffCpuState::ALL, c), from: a, to: b },
        Event::PerfSample { counter: pick(PerfCounter::ALL, b), total: a },
        Event::Muted { function: id, muted: flag, at: b },
        Event::Setting { at: a, name, value: file },
        Event::Trigger { at: c, duration: d, os_tid: id, rule: name, name: file },
        Event::RingPosition { ring: id, position: b },
        Event::End { ending: pick(Ending::ALL, a), signal: d as u8, at: a, events: b, dropped_calls: c },
        Event::Covered { from: a, to: b, has_ended: flag, ends_others_work: !flag },
        Event::Symbol { id, name, module: file },
        Event::Sample {
            at: a,
            period_ns: line,
            unbroken: d as u8,
            symbols: Ids::new(name.as_str().as_bytes().as_chunks().0),
        },
        Event::Unsampled { cause: pick(UnsampledCause::ALL, a), samples: b, from: c, to: d },
        Event::Allocations { count: c, bytes: d },
        Event::Wake { task: c, site: a as u32 },
        Event::Waker { task: c, waker: d },
        Event::Flow { id: c },
        Event::Follow { id: c },
        Event::Unfollow { id: d },
    ];
    let wide = u128::from(a) << 64 | u128::from(b);
    let values = [
        Value::Unsigned(a),
        Value::Signed(a as i64),
        Value::Bool(flag),
        Value::Char(letter),
        Value::WideUnsigned(wide),
        Value::WideSigned(wide as i128),
    ];
    events.extend(values.map(|value| Event::Argument { name, value }));
    events
}

/// The slow, obvious twin of `glob_matches`.
fn matches_by_recursion(pattern: &[char], name: &[char]) -> bool {
    match pattern.split_first() {
        None => name.is_empty(),
        Some(('*', rest)) => (0..=name.len()).any(|skip| matches_by_recursion(rest, &name[skip..])),
        Some((&wanted, rest)) => name.split_first().is_some_and(|(&found, name)| {
            (wanted == '?' || wanted == found) && matches_by_recursion(rest, name)
        }),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn headers(version in 1..=3u16, mode in select(&[Mode::Basic, Mode::Fdr]), flags: (bool, bool), frequency: u64,
               free_form: [u8; 16]) {
        let header = Header { version, mode, constant_tsc: flags.0, nonstop_tsc: flags.1, frequency, free_form };
        let bytes = header.encode();
        prop_assert_eq!(Header::decode(&bytes), Ok(header));
        for cut in 0..bytes.len() {
            prop_assert_eq!(Header::decode(&bytes[..cut]), Err(DecodeError::Incomplete));
        }
    }

    #[test]
    fn records(number: u64, payload in prop::collection::vec(any::<u8>(), 1..40)) {
        for (record, version) in every_record(number, &payload) {
            let mut bytes = Vec::new();
            record.encode(&mut bytes);
            prop_assert_eq!(Record::decode(&bytes, version), Ok((record, bytes.len())));
            for cut in 0..bytes.len() {
                prop_assert_eq!(Record::decode(&bytes[..cut], version), Err(DecodeError::Incomplete));
            }
        }
    }

    #[test]
    fn events(numbers: [u64; 4], name in ".{0,12}", file in ".{0,12}", letter: char, delta: i32) {
        for event in every_event(numbers, Text::limited(&name, 9), Text::new(&file), letter) {
            let mut bytes = Vec::new();
            event.encode(delta, &mut bytes);
            let (record, size) = Record::decode(&bytes, 5).unwrap();
            let Record::Typed { delta: read, event_type, payload } = record else { panic!("{record:?}") };
            prop_assert_eq!((read, size), (delta, event.encoded_size()));
            prop_assert_eq!(Event::decode(event_type, payload), Ok(Some(event)));
            let with_later_field = [payload, b"later"].concat();
            prop_assert_eq!(Event::decode(event_type, &with_later_field), Ok(Some(event)));
            // What 0.1.0 wrote is whole, too.
            let mut released = event;
            if let Event::Process { host, .. } = &mut released {
                *host = None;
            }
            for cut in 0..payload.len() {
                let is_released = cut + Record::METADATA_SIZE == released.encoded_size();
                let expected = if is_released { Ok(Some(released)) } else { Err(DecodeError::Incomplete) };
                prop_assert_eq!(Event::decode(event_type, &payload[..cut]), expected);
            }
        }
    }

    #[test]
    fn garbage_never_decodes_past_its_end(bytes in prop::collection::vec(any::<u8>(), 0..64), number in 0..32u16) {
        if let Ok((_, size)) = Record::decode(&bytes, 5) {
            prop_assert!(size <= bytes.len());
        }
        if let Ok(Some(event)) = Event::decode(FIRST_TYPE + number, &bytes) {
            prop_assert!(event.encoded_size() <= Record::METADATA_SIZE + bytes.len());
        }
    }

    #[test]
    fn text_is_cut_at_a_character(text in ".{0,20}", limit in 0..30usize) {
        let kept = Text::limited(&text, limit);
        prop_assert!(text.starts_with(kept.as_str()) && kept.as_str().len() <= limit);
        prop_assert_eq!(kept.is_cut(), text.len() > limit);
        prop_assert!(!kept.is_cut() || kept.as_str().len() + 4 > limit);
    }

    #[test]
    fn globs(pattern in "[aé*?]{0,6}", name in "[aéb]{0,7}") {
        let letters = |text: &str| text.chars().collect::<Vec<_>>();
        prop_assert_eq!(glob_matches(&pattern, &name), matches_by_recursion(&letters(&pattern), &letters(&name)));
    }
}

#[test]
fn bytes_are_where_the_specification_puts_them() {
    let mut bytes = Vec::new();
    Record::Function(FunctionRecord { kind: CallKind::Exit, function: 0x123, delta: 7 }).encode(&mut bytes);
    Event::Site { id: 2, line: 3, file: Text::limited("a.rs", 3) }.encode(-1, &mut bytes);
    let exit = b"\x32\x12\0\0\x07\0\0\0";
    let head = b"\x11\x0d\0\0\0\xff\xff\xff\xff\x04\xf1\0\0\0\0\0";
    assert_eq!(bytes, [&exit[..], head, b"\x02\0\0\0\x03\0\0\0\x03\x80a.r"].concat());
}

#[test]
fn what_a_later_version_adds_is_not_an_error() {
    assert_eq!(Event::decode(FIRST_TYPE + 200, b"x"), Ok(None));
    assert_eq!(Event::decode(7, b"x"), Ok(None));
    assert_eq!(GapCause::from_code(99), GapCause::Other);
}
