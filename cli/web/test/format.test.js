// The names that a narrow call is labelled with, and the colours of functions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pathOf } from "../src/format.js";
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
    ["load the level", "load the level"],
    ["wait for db::Pool", "wait for db|Pool"],
    ["#5", "#5"],
  ]) assert.equal(pathOf(name).join("|"), path, name);
});

test("the functions of one module are spread over the hues", () => {
  const names = ["main", "layout", "paint", "draw_text", "vsync", "loader", "rasterise", "update", "load", "save"];
  const hues = new Set(names.map((name) => tintOf(`app::${name}`).hue));
  assert.ok(hues.size >= 6, [...hues].join());
});
