#![allow(unused_variables)]

use flightline::traced;

#[traced(args)]
fn without_list(x: u8) {}

#[traced(args(y))]
fn missing(x: u8) {}

#[traced(args(x, x))]
fn twice(x: u8) {}

#[traced(args(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q))]
fn too_many() {}

struct Unit;

impl Unit {
    #[traced(args(self))]
    fn receiver(&self) {}
}

fn main() {}
