//! A small game loop that does real work on four threads, and stutters now and then.
//!
//! `cargo xtask demo` records it. Every so often the simulation's grid is rebuilt, or a texture is not in the
//! cache, and `flightline frames` finds out which.

use std::sync::mpsc;
use std::thread;

use flightline::{counter, frame, traced};

const FRAMES: u32 = 180;

#[traced]
mod physics {
    #[derive(Clone, Copy)]
    pub(crate) struct Body {
        pub(crate) position: [f32; 2],
        velocity: [f32; 2],
    }

    pub(crate) fn spawn(count: usize) -> Vec<Body> {
        let wave = |index: usize, rate: f32| (index as f32 * rate).sin();
        let body = |index| Body {
            position: [0.5 + wave(index, 1.7) / 2.1, 0.5 + wave(index, 2.9) / 2.1],
            velocity: [wave(index, 0.3) / 300.0, wave(index, 0.7) / 300.0],
        };
        (0..count).map(body).collect()
    }

    /// Moves the bodies one step, and gives the number of contacts.
    pub(crate) fn step(bodies: &mut [Body], frame: u32) -> usize {
        integrate(bodies);
        if frame % 47 == 46 {
            rebuild_grid(bodies);
        }
        bodies.chunks_mut(96).map(collide_cell).sum()
    }

    fn integrate(bodies: &mut [Body]) {
        for body in bodies {
            for axis in 0..2 {
                body.position[axis] = (body.position[axis] + body.velocity[axis]).rem_euclid(1.0);
            }
        }
    }

    /// An insertion sort, which is the bug to be found.
    fn rebuild_grid(bodies: &mut [Body]) {
        let cell = |body: &Body| (body.position[1] * 8.0).floor() + (body.position[0] * 3.1).sin();
        for next in 1..bodies.len() {
            let place = (0..next).find(|&at| cell(&bodies[at]) > cell(&bodies[next])).unwrap_or(next);
            bodies[place..=next].rotate_right(1);
        }
    }

    fn collide_cell(cell: &mut [Body]) -> usize {
        let contacts = find_contacts(cell);
        contacts.iter().for_each(|&(a, b)| bounce(cell, a, b));
        contacts.len()
    }

    fn find_contacts(cell: &[Body]) -> Vec<(usize, usize)> {
        let pairs = (0..cell.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let apart = |a: &Body, b: &Body| (a.position[0] - b.position[0]).hypot(a.position[1] - b.position[1]);
        pairs.filter(|&(a, b)| apart(&cell[a], &cell[b]) < 0.012).collect()
    }

    fn bounce(cell: &mut [Body], a: usize, b: usize) {
        (cell[a].velocity, cell[b].velocity) = (cell[b].velocity, cell[a].velocity);
    }
}

#[traced]
mod assets {
    use std::collections::HashMap;

    #[derive(Default)]
    pub(crate) struct Textures(HashMap<u32, Vec<u8>>);

    impl Textures {
        #[flightline::traced(args(level))]
        pub(crate) fn for_level(&mut self, level: u32) -> &[u8] {
            flightline::annotate("cached", self.0.contains_key(&level));
            self.0.entry(level).or_insert_with(|| load(level))
        }
    }

    fn load(level: u32) -> Vec<u8> {
        // As if it came from a disk.
        std::thread::sleep(std::time::Duration::from_millis(3));
        (0..256).flat_map(|row| decode_row(level, row)).collect()
    }

    fn decode_row(level: u32, row: u32) -> Vec<u8> {
        let octave =
            |column: u32, octave: u32| (((column * octave + row + level) as f32).sqrt().sin() * 8.0) as i32;
        (0..256).map(|column| (1..12).map(|number| octave(column, number)).sum::<i32>() as u8).collect()
    }
}

#[traced]
mod render {
    use super::physics::Body;

    const SIZE: usize = 256;
    const TILE_ROWS: usize = 32;

    /// Draws a frame, and gives the sum of its pixels.
    pub(crate) fn draw(bodies: &[Body], texture: &[u8]) -> u64 {
        let mut pixels = vec![0u8; SIZE * SIZE];
        for (tile, rows) in pixels.chunks_mut(SIZE * TILE_ROWS).enumerate() {
            draw_tile(tile, rows, bodies, texture);
        }
        present(&pixels)
    }

    #[flightline::traced(args(tile))]
    fn draw_tile(tile: usize, rows: &mut [u8], bodies: &[Body], texture: &[u8]) {
        shade_background(rows, &texture[tile * rows.len()..]);
        for batch in cull(tile, bodies).chunks(48) {
            draw_sprites(rows, batch);
        }
        blur(rows);
    }

    fn shade_background(rows: &mut [u8], texture: &[u8]) {
        for (pixel, texel) in rows.iter_mut().zip(texture) {
            *pixel = ((f32::from(*texel) / 255.0).powf(2.2) * 255.0) as u8;
        }
    }

    fn cull(tile: usize, bodies: &[Body]) -> Vec<usize> {
        let pixel = |body: &Body| body.position.map(|at| (at * (SIZE - 1) as f32) as usize);
        let inside = bodies.iter().map(pixel).filter(|[_, y]| y / TILE_ROWS == tile);
        inside.map(|[x, y]| y % TILE_ROWS * SIZE + x).collect()
    }

    fn draw_sprites(rows: &mut [u8], centres: &[usize]) {
        for &centre in centres {
            for (offset, pixel) in rows.iter_mut().skip(centre).take(24).enumerate() {
                *pixel = pixel.saturating_add(((-(offset as f32) / 6.0).exp() * 200.0) as u8);
            }
        }
    }

    #[flightline::traced(caller)]
    fn blur(rows: &mut [u8]) {
        for at in 1..rows.len() {
            rows[at] = rows[at].midpoint(rows[at - 1]);
        }
    }

    fn present(pixels: &[u8]) -> u64 {
        pixels.iter().map(|&pixel| u64::from(pixel)).sum()
    }
}

#[traced]
mod audio {
    pub(crate) fn mix(contacts: usize) -> f32 {
        (0..contacts.min(6)).map(|voice| low_pass(&synthesize(220.0 * (voice + 1) as f32))).sum()
    }

    fn synthesize(pitch: f32) -> Vec<f32> {
        (0..2400).map(|sample| (sample as f32 * pitch / 7639.0).sin()).collect()
    }

    fn low_pass(samples: &[f32]) -> f32 {
        samples.iter().fold(0.0, |level, sample| level * 0.9 + sample * 0.1)
    }
}

#[traced]
mod replay {
    /// The size of the bodies' positions as a run-length code.
    pub(crate) fn encode(bodies: &[super::physics::Body]) -> usize {
        bodies.chunks(512).map(|block| compress(quantize(block))).sum()
    }

    fn quantize(block: &[super::physics::Body]) -> Vec<u8> {
        block.iter().flat_map(|body| body.position).map(|at| (at * 255.0) as u8).collect()
    }

    fn compress(mut bytes: Vec<u8>) -> usize {
        bytes.sort();
        bytes.chunk_by(|a, b| a == b).count() * 2
    }
}

/// Starts a thread that calls `work` with each job that is sent to it.
fn worker<'scope, Job: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    name: &str,
    work: impl FnMut(Job) + Send + 'scope,
) -> mpsc::Sender<Job> {
    let (jobs, queue) = mpsc::channel();
    let spawned =
        thread::Builder::new().name(name.into()).spawn_scoped(scope, || queue.into_iter().for_each(work));
    spawned.expect("the system has room for a thread");
    jobs
}

#[traced]
fn wait_for_renderer(drawn: &mpsc::Receiver<u64>) -> u64 {
    drawn.recv().expect("the renderer answers every job")
}

#[traced]
fn main() {
    let (mut light, mut loudness, mut replay_bytes) = (0, 0.0, 0);
    let (done, drawn) = mpsc::channel();
    let mut textures = assets::Textures::default();
    thread::scope(|scope| {
        let renderer = worker(scope, "render", |(bodies, level): (Vec<_>, u32)| {
            done.send(render::draw(&bodies, textures.for_level(level))).expect("the main thread waits");
        });
        let mixer = worker(scope, "audio", |contacts| loudness += audio::mix(contacts));
        let recorder = worker(scope, "replay", |bodies: Vec<_>| replay_bytes += replay::encode(&bodies));
        let mut bodies = physics::spawn(2304);
        for number in 0..FRAMES {
            let _frame = frame("frame");
            renderer.send((bodies.clone(), number / 70)).expect("the renderer runs");
            let contacts = physics::step(&mut bodies, number);
            counter("contacts", contacts);
            mixer.send(contacts).expect("the mixer runs");
            recorder.send(bodies.clone()).expect("the recorder runs");
            light += wait_for_renderer(&drawn);
        }
    });
    println!(
        "{FRAMES} frames: {light} units of light, loudness {loudness:.2}, {replay_bytes} bytes of replay"
    );
}
