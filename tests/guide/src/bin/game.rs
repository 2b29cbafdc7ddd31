//! A frame loop that stutters.

use std::fmt::Write;
use std::hint::black_box;

use flightline::{mark, traced};

struct World {
    heights: Vec<f32>,
}

#[traced]
impl World {
    fn update(&mut self, tick: u32) {
        for (index, height) in self.heights.iter_mut().enumerate().take(20_000) {
            *height = (*height + index as f32).sin();
        }
        if tick % 100 == 99 {
            self.autosave();
        }
    }

    fn render(&self) {
        black_box(self.heights.iter().take(100_000).map(|height| height.abs().sqrt()).sum::<f32>());
    }

    fn autosave(&self) {
        let mut text = String::new();
        for height in &self.heights {
            let _ = writeln!(text, "{height}");
        }
        black_box(text);
    }
}

fn main() {
    let mut world = World { heights: vec![0.1; 400_000] };
    for tick in 0..240 {
        world.update(tick);
        world.render();
        mark("frame");
    }
}
