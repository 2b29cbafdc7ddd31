//! A deep call tree over hundreds of functions, which is the same in every run.

use crate::work;

const LAYERS: usize = 16;
const WIDTH: usize = 32;

/// The functions of a tree, layer by layer.
pub type Nodes = [fn(&mut Walk); LAYERS * WIDTH];

/// The state of one walk.
pub struct Walk {
    nodes: &'static Nodes,
    random: u64,
    calls_left: u64,
}

impl Walk {
    /// Makes exactly `calls` calls.
    pub fn run(nodes: &'static Nodes, calls: u64) {
        let mut walk = Self { nodes, random: 1, calls_left: calls };
        while walk.calls_left > 0 {
            walk.call(walk.random as usize >> 61);
            walk.random = work(walk.random);
        }
    }

    #[inline(always)]
    fn call(&mut self, node: usize) {
        if self.calls_left > 0 {
            self.calls_left -= 1;
            self.nodes[node % self.nodes.len()](self);
        }
    }

    /// The body of function `node`: up to three calls, each of one of its four callees in the next layer.
    #[inline(always)]
    pub fn visit(&mut self, node: usize) {
        let next_layer = (node / WIDTH + 1) * WIDTH;
        self.random = work(self.random ^ node as u64);
        if next_layer < self.nodes.len() {
            for _ in 0..[0, 0, 1, 1, 1, 2, 2, 3][self.random as usize >> 61] {
                self.random = work(self.random);
                self.call(next_layer + (node * 5 + (self.random as usize >> 62) * 7) % WIDTH);
            }
        }
    }
}

/// Defines [`Tracer::tree`](crate::Tracer::tree). Each function has the given attributes, and begins with the given
/// statements.
#[macro_export]
macro_rules! tree {
    ($(#[$attribute:meta])* { $($prologue:tt)* }) => {
        fn tree(calls: u64) {
            $crate::seq!(N in 0..512 {
                #(
                    $(#[$attribute])*
                    #[inline(never)]
                    fn node~N(walk: &mut $crate::tree::Walk) {
                        $($prologue)*
                        walk.visit(N);
                    }
                )*
                static NODES: $crate::tree::Nodes = [#(node~N,)*];
            });
            $crate::tree::Walk::run(&NODES, calls);
        }
    };
}
