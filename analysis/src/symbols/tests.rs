use flightline_format::{Header, map};
use proptest::prelude::*;

use super::*;

const YAML: &str = "---
- { id: 1, address: 0x2457C, function: 0x24570, kind: function-enter, function-name: f, version: 2 }
- { id: 1, address: 0x2457D, function: 0x24570, kind: function-exit, function-name: f, version: 2 }
- { id: 2, address: 0x245E0, function: 0x245E0, kind: function-enter, always-instrument: false,
    function-name: 'int geo::area<int, ''a''>(int)', version: 2 }
- id: 7
  function-name: _ZN3geo4sizeEv
...
";

fn names(bytes: &[u8]) -> Vec<(u32, String)> {
    SymbolMap::parse(bytes).unwrap().symbols.into_iter().map(|(id, symbol)| (id, symbol.name)).collect()
}

fn problem(bytes: &[u8]) -> String {
    SymbolMap::parse(bytes).unwrap_err().to_string()
}

fn own_map() -> Vec<u8> {
    let mut bytes = Vec::new();
    map::encode(2, |id| ["app::main", "<app::Scene as app::Draw>::draw"][id as usize - 1], &mut bytes);
    bytes
}

#[test]
fn yaml_maps_give_names_however_they_were_saved() {
    let expected = [(1, "f"), (2, "int geo::area<int, 'a'>(int)"), (7, "geo::size()")];
    for text in [YAML.to_owned(), YAML.replace('\n', "\r\n"), format!("\u{feff}{YAML}")] {
        assert_eq!(names(text.as_bytes()), expected.map(|(id, name)| (id, name.to_owned())));
        assert_eq!(SymbolMap::parse(text.as_bytes()).unwrap().warning(), None);
    }
}

#[test]
fn a_yaml_map_without_names_says_how_to_get_them() {
    let map = SymbolMap::parse(b"- { id: 1, function: 0x24570, function-name: '' }").unwrap();
    assert_eq!(map.get(1).unwrap().name, "@(24570)");
    assert!(map.warning().unwrap().contains("--symbolize"));
}

#[test]
fn legacy_rust_names_that_llvm_took_for_cpp_are_demangled() {
    for (in_yaml, expected) in [
        ("app::main::h086b0cfd890a8ea9", "app::main"),
        ("app::run::_$u7b$$u7b$closure$u7d$$u7d$::h52d7daabc7423919", "app::run::{{closure}}"),
        (
            "_$LT$app..S$LT$T$GT$$u20$as$u20$core..clone..Clone$GT$::clone::haddcd4511c945a49",
            "<app::S<T> as core::clone::Clone>::clone",
        ),
        ("app::hash::h086b0cfd890a8ea9 (.llvm.1234567)", "app::hash"),
        ("app::load::h086b0cfd890a8ea9 (.cold)", "app::load.cold"),
        ("geo::head", "geo::head"),
        ("geo::h086b0cfd890a8ea9(int)", "geo::h086b0cfd890a8ea9(int)"),
    ] {
        let yaml = format!("- {{ id: 1, function-name: '{in_yaml}' }}");
        assert_eq!(names(yaml.as_bytes()), [(1, expected.to_owned())]);
    }
}

#[test]
fn our_own_map_reads_back() {
    assert_eq!(names(&own_map()), [(1, "app::main".into()), (2, "<app::Scene as app::Draw>::draw".into())]);
}

#[test]
fn a_wrong_file_is_named_for_what_it_is() {
    let cases: [(&[u8], &str); 11] = [
        (b"", "empty"),
        (&Header::flightline(1, true, true, 0).encode(), "it is a trace"),
        (b"\x1f\x8b\x08", "gzipped"),
        (b"hello", "neither"),
        (b"header: { version: 1 }", "neither"),
        (&own_map()[..100], "damaged"),
        (b"- { id: 1 }\n- { id: x }", "line 2 of the YAML map: \"x\" is not a valid `id`"),
        (b"- { function-name: f }", "no `id`"),
        (b"- &a { id: 1 }\n- *a", "expected a sled"),
        (b"- { id: 1, function-name: f }\n- { id: 1, function-name: g }", "id 1 is both"),
        (b"- { id: 1 }\n---\n- { id: 1 }", "second map"),
    ];
    for (bytes, expected) in cases {
        assert!(problem(bytes).contains(expected), "{} lacks {expected}", problem(bytes));
    }
}

#[test]
fn rust_names_lose_their_hashes_and_c_names_stay() {
    assert_eq!(demangle("_ZN3app6always17h55df1de14e18cf3eE"), "app::always");
    assert_eq!(demangle("_RNvCs15kBYyAo9fc_7mycrate7example"), "mycrate::example");
    assert_eq!(demangle("_Zbroken"), "_Zbroken");
    assert_eq!(demangle("i"), "i");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_map_gives_no_more_functions_than_it_has_room_for(
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
    ) {
        for mut bytes in [own_map(), YAML.into()] {
            for (at, byte) in &changes {
                *at.get_mut(&mut bytes) = *byte;
            }
            if let Ok(map) = SymbolMap::parse(&bytes) {
                prop_assert!(map.symbols.len() <= bytes.len() / 8);
            }
        }
    }
}
