use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const FROM_ITER: &str = "<alloc::vec::Vec<app::Item> as core::iter::traits::collect::FromIterator<app::Item>>::from_iter::\
    <core::iter::adapters::map::Map<core::ops::range::Range<u32>, app::load::{closure#0}>>";

/// Each name, with its crate and its generic. `=` stands for the name itself.
const NAMES: [(&str, &str, &str); 35] = [
    (FROM_ITER, "alloc", "<alloc::vec::Vec as core::iter::traits::collect::FromIterator>::from_iter"),
    ("core::ptr::drop_in_place::<[app::X; 4]>", "core", "core::ptr::drop_in_place"),
    ("app::main::{closure#1}", "app", "="),
    ("app::run::<fn(u8) -> u8, '>'>::{closure#1}", "app", "app::run::{closure#1}"),
    (
        "<app::f<u8>::{closure#0} as core::ops::function::FnOnce<()>>::call_once::{shim:vtable#0}",
        "app",
        "<app::f::{closure#0} as core::ops::function::FnOnce>::call_once::{shim:vtable#0}",
    ),
    ("<app::Parser<&str>>::parse::<u8>", "app", "app::Parser::parse"),
    ("app::Parser<_>::parse", "app", "app::Parser::parse"),
    ("<&mut app::X as core::fmt::Debug>::fmt", "app", "="),
    (
        "<alloc::vec::Vec<u8> as serde::Serialize>::serialize",
        "serde",
        "<alloc::vec::Vec as serde::Serialize>::serialize",
    ),
    ("<app::X as serde::Serialize>::serialize", "app", "="),
    ("<[app::X] as core::fmt::Debug>::fmt", "core", "<[_] as core::fmt::Debug>::fmt"),
    ("<&[[u8; 2]] as app::Sum>::sum", "app", "<&[_] as app::Sum>::sum"),
    ("<[u8; 2] as app::Sum>::sum", "app", "<[_; _] as app::Sum>::sum"),
    ("<(u8, app::X) as app::Sum>::sum", "app", "<(_) as app::Sum>::sum"),
    ("<[app::X]>::sort::<u8>", "core", "<[_]>::sort"),
    ("<dyn app::Draw<u8>>::name", "app", "<dyn app::Draw>::name"),
    (
        "<<app::X<u8> as app::T>::f::Guard as core::ops::Drop>::drop",
        "app",
        "<<app::X as app::T>::f::Guard as core::ops::Drop>::drop",
    ),
    ("core::slice::<impl [T]>::sort::{{closure}}", "core", "core::slice::<impl [_]>::sort::{{closure}}"),
    ("app::load::<core::iter::Map<core::ops::Ra", "app", "app::load<…"),
    ("<app::Chain<core::iter::Map<core::ops::Ra", "app", "<app::Chain<…"),
    ("geo::area(geo::Shape const&) const", "geo", "="),
    (
        "std::pair<int, a::B> geo::Mesh<float, ((3)>(2))>::hit<int>(geo::Ray<float>&) const",
        "geo",
        "geo::Mesh::hit",
    ),
    ("std::ostream& geo::operator<< <int>(std::ostream&, geo::Mesh<int> const&)", "geo", "geo::operator<<"),
    ("geo::Iter<int>* std::copy<geo::Iter<std::basic_str", "std", "std::copy<…"),
    ("void std::_Rb_tree<int, std::pair<in", "std", "std::_Rb_tree<…"),
    ("geo::Less<int>::operator()(int, int) const", "geo", "geo::Less::operator()"),
    ("geo::Ptr<int>::operator->() const", "geo", "geo::Ptr::operator->"),
    ("geo::Id<int>::operator unsigned long() const", "geo", "geo::Id::operator unsigned long"),
    ("geo::run<int>(int)::{lambda(int)#2}::operator()(int) const", "geo", "geo::run::{lambda#2}::operator()"),
    ("Stack<int>::name[abi:cxx11]()", "Stack", "Stack::name[abi:cxx11]"),
    ("int (anonymous namespace)::twice<int>(int)", "", "(anonymous namespace)::twice"),
    ("operator new(unsigned long)", "", "="),
    ("sqlite3VdbeExec", "", "="),
    ("libstdc++.so.6+0x1234", "libstdc++.so.6", "="),
    ("wait for db::Pool while a < b", "", "="),
];

#[test]
fn a_name_has_a_crate_and_a_generic() {
    for (name, krate, generic) in NAMES {
        assert_eq!(crate_of(name).unwrap_or_default(), krate, "{name}");
        assert_eq!(generic_of(name), if generic == "=" { name } else { generic });
    }
}

#[test]
fn a_user_types_a_method_by_its_type_or_its_trait() {
    assert_eq!(type_path(FROM_ITER), "alloc::vec::Vec::from_iter");
    assert_eq!(trait_path(FROM_ITER), "core::iter::traits::collect::FromIterator::from_iter");
    assert_eq!(type_path("int geo::Mesh::hit(geo::Ray&) const"), "geo::Mesh::hit");
    assert_eq!(type_path("app::load::<core::iter::Ma"), "app::load");
}

#[test]
fn a_shortened_instance_keeps_its_type_and_its_arguments_as_long_as_it_can() {
    assert_eq!(
        [100, 70, 44, 20].map(|width| shorten_name(FROM_ITER, width)),
        [
            "<…Vec<Item> as FromIterator<Item>>::from_iter::<Map<Range<u32>, load::{closure#0}>>",
            "…Vec<Item>::from_iter::<Map<Range<u32>, load::{closure#0}>>",
            "…Vec<Item>::from_iter::<Map<Range<u32>, lo…>",
            "…<…>::from_iter::<…>",
        ]
    );
}

#[test]
fn names_that_would_look_alike_show_where_they_differ() {
    let names = ["app::Item", "app::Other", "lib::Other"].map(|item| {
        format!("core::ptr::drop_in_place::<core::cell::RefCell<alloc::vec::Vec<alloc::boxed::Box<{item}>>>>")
    });
    let shown = shorten_apart(&names.each_ref().map(|name| (&**name, 36)));
    let ends = shown.iter().map(|text| text.rsplit(' ').next().unwrap());
    assert_eq!(Vec::from_iter(ends), ["[Item]", "[app]", "[lib]"]);
}

/// With quadratic work or recursion, this would run for hours or overflow the stack.
#[test]
fn a_huge_name_is_no_trouble() {
    for unit in ["<", "<a as ", "(", "[", "a::", "a<b>", "operator ", "&", "f() ", "::<"] {
        let name = unit.repeat(40_000 / unit.len()) + ">::f";
        assert!(generic_of(&name).len() <= name.len() + CUT_ARGUMENTS.len());
        assert!(crate_of(&name).is_none_or(|it| it.len() < 5) && type_path(&name).len() <= name.len());
        assert!(text_width(&shorten_name(&name, 40)) <= 40);
    }
}

fn any_name() -> impl Strategy<Value = String> {
    let tokens = [
        "<", ">", "(", ")", "[", "]", "{", "}", "::", " ", " as ", "'", "->", "&", "a", "bb", "渲", "…",
        "operator", "{lambda(", "impl ", "+0x1",
    ];
    prop::collection::vec(prop::sample::select(tokens.to_vec()), 0..24).prop_map(|tokens| tokens.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 300, ..ProptestConfig::default() })]

    #[test]
    fn any_names_fit_and_stay_apart(
        start in any_name(),
        ends in prop::collection::btree_set(any_name(), 1..12),
        width in 12..40usize,
    ) {
        let names: Vec<String> = ends.iter().map(|end| format!("{start}{end}{start}")).collect();
        for name in &names {
            prop_assert_eq!(&pieces(name).iter().map(|piece| piece.text).collect::<String>(), name);
            prop_assert!(crate_of(name).is_none_or(|it| it == "core" || name.contains(it)));
            prop_assert!(trait_path(name).len() <= name.len() && generic_of(name).len() <= 3 * name.len() + 4);
        }
        let shown = shorten_apart(&Vec::from_iter(names.iter().map(|name| (&**name, width))));
        prop_assert!(shown.iter().all(|text| text_width(text) <= width), "{:?}", shown);
        prop_assert_eq!(BTreeSet::from_iter(&shown).len(), names.len());
    }
}
