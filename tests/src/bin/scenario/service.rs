//! A program that runs until it is released, and does what each line of its input says.

use std::hint::black_box;
use std::io::BufRead;
use std::time::Duration;

use flightline::{Config, Mode, counter, frame};
use flightline_tests::{Refusal, forbid_now};

use crate::processes::{Library, in_child};
use crate::{leaves, numbered, sleep_ms, spawn, spin};

crate::scenarios![serves];

fn serves() {
    let mut library = None;
    println!("ready");
    while let Some(line) = next_line() {
        let (word, number) = line.split_once(' ').unwrap_or((&line, "0"));
        let number = number.parse().unwrap();
        match word {
            "leaves" => leaves(number),
            "numbered" => (0..number).for_each(numbered),
            "busy" => (0..number).for_each(|_| drop(spawn("busy", busy))),
            "idle" => (0..number).for_each(|_| spawn("idle", || leaves(1)).join().unwrap()),
            "game" => drop(spawn("game", game)),
            "clock" => drop(spawn("clock", move || clock(number))),
            "span" => {
                drop(flightline::Function::register(&format!("span {number}"), file!(), line!()).enter())
            }
            "listen" => {
                flightline::start(Config::new().mode(Mode::Off).output("own.xray").control(true)).unwrap()
            }
            "load" => library = Some(Library::load()),
            "work" => _ = library.as_ref().unwrap().work()(number),
            "unload" => library.take().unwrap().unload(),
            "forbid" => forbid_now(number as _, Refusal::Kill).unwrap(),
            "reuse_stderr" => {
                let file =
                    std::fs::File::options().read(true).write(true).create_new(true).open("own").unwrap();
                // SAFETY: nothing here prints there again, unless it fails.
                unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&file), 2) };
            }
            // SAFETY: nothing here has any of those descriptors.
            "close_all" => (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) }),
            // The child takes the lines from here on.
            "fork" => in_child(|| {
                println!("child={} done", std::process::id());
                serves();
            }),
            other => panic!("no such word: {other}"),
        }
        println!("done");
    }
}

fn next_line() -> Option<String> {
    std::io::stdin().lock().lines().next().map(Result::unwrap)
}

fn busy() {
    loop {
        leaves(100);
        black_box(vec![0u8; 100]);
        spin(Duration::from_micros(200));
    }
}

/// Tells the time in a counter, with a thousand calls and a pause of so many microseconds after each.
fn clock(pause_us: u64) {
    loop {
        counter("unix_ms", std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
        leaves(1000);
        std::thread::sleep(Duration::from_micros(pause_us));
    }
}

fn game() {
    for number in 0u64.. {
        let _frame = frame("tick");
        counter("ticks", number);
        leaves(20);
        sleep_ms(5);
    }
}
