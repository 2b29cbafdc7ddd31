// The names that a narrow call is labelled with, and the colours of functions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { abbreviate, briefName, pathOf, splitName, wordingsOf } from "../src/format.js";
import { tintOf } from "../src/theme.js";

test("a path leaves out traits, generics, parameters and return types", () => {
  for (const [name, path] of [
    ["app::Scene::draw", "app|Scene|draw"],
    ["<app::Scene as app::Draw>::draw", "app|Scene|draw"],
    ["app::Pool<fn(a::B) -> c::D<e::F>>::run", "app|Pool|run"],
    ["app::round(long)", "app|round"],
    ["std::string app::Db::get<std::vector<app::Key> >(std::function<void (a::B)>) const", "app|Db|get"],
    ["(anonymous namespace)::Less::operator<(a::B const&) const", "(anonymous namespace)|Less|operator<"],
    ["app::run(int)::$_0::operator()() const", "app|run|$_0|operator()"],
    ["<app::Parser<u8>>::parse::<app::Item>", "app|Parser|parse"],
    ["<&mut app::Walk<a::B> as core::iter::Iterator>::fold::<u8, <a::B>::f>", "app|Walk|fold"],
    ["<[u8] as app::Sum>::sum", "app|Sum|sum"],
    ["app::run::<u8>::{closure#1}", "app|run::{closure#1}"],
    ["load the level", "load the level"],
    ["wait for db::Pool", "wait for db|Pool"],
    ["#5", "#5"],
  ]) assert.equal(pathOf(name).join("|"), path, name);
});

test("a function's own name is found among its generics and parameters, and outlasts a cut", () => {
  for (const parts of [
    ["<app::run as app::run<app::run>>::", "run", ""],
    ["std::string app::Db::", "get", "<app::get>(app::get::Key) const"],
    ["app::Less::", "operator<", "(a::B const&) const"],
    ["", "load the level", ""],
  ]) assert.deepEqual(splitName(parts.join("")), parts);
  assert.equal(abbreviate("app::Table<long, long>::insert(long, long, long)", 8), "app::Tab…insert(long, l…");
});

test("a long name loses the paths in its brackets, and an instance keeps its arguments on a narrower box", () => {
  const drop = "core::ptr::drop_in_place::<alloc::vec::Vec<app::Item, app::load::{closure#0}>>";
  assert.equal(briefName("app::f::<app::Item>"), "app::f::<app::Item>");
  assert.deepEqual(wordingsOf(drop), [
    "core::ptr::drop_in_place::<Vec<Item, load::{closure#0}>>",
    "drop_in_place::<Vec<Item, load::{closure#0}>>",
    "ptr::drop_in_place",
    "drop_in_place",
  ]);
});

test("the functions of one module are spread over the hues", () => {
  const names = ["main", "layout", "paint", "draw_text", "vsync", "loader", "rasterise", "update", "load", "save"];
  const hues = new Set(names.map((name) => tintOf(`app::${name}`).hue));
  assert.ok(hues.size >= 6, [...hues].join());
});
