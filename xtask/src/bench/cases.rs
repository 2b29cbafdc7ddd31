//! What is measured, and whom.

use clap::ValueEnum;

/// The most processes that one case of one tracer gets in a round.
pub(super) const MOST_PROCESSES: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Case {
    /// A function that does one multiplication, called in a loop
    Leaf,
    /// The same, flat out for 15 million calls, in stream mode
    Sustained,
    /// The same with recording off
    Off,
    /// The same with the function filtered out
    Filtered,
    /// The same on two threads at once
    Threads,
    /// The same inside a library loaded with dlopen
    Cdylib,
    /// A tree of 512 functions, 16 deep
    Tree,
    /// A mark named "frame"
    Marks,
    /// A call with an integer and a string
    Arguments,
    /// A poll of a future that is polled ten times
    Polls,
    /// A frame's guard
    Frames,
    /// A sample of a counter
    Counters,
    /// The first, typical and slowest calls of a new thread
    Tail,
    /// The time that recording adds before a program's first call returns
    Startup,
    /// The machine code added to a function
    Size,
    /// serde_json and regex-syntax with the attribute on every function
    WholeProgram,
    /// Those two and ripgrep as `cargo flightline` builds them, in both modes and beside clang's runtime
    Sleds,
    /// A thread that computes, and two that keep switching, with samples against without
    Samples,
    /// An allocation and its release through `flightline::Allocator`
    Allocations,
    /// A wait and a saturated server with wakes against without, and the readers on ten million tasks
    Wakes,
}

impl Case {
    /// Whether it has a program of its own, which is measured after the rounds.
    pub(super) fn stands_apart(self) -> bool {
        matches!(self, Self::WholeProgram | Self::Sleds | Self::Samples | Self::Allocations | Self::Wakes)
    }

    pub(super) fn applies_to(self, tracer: Tracer) -> bool {
        use Tracer::{Flight, Layer, Stream};
        match self {
            Self::Sustained | Self::Sleds | Self::Samples | Self::Allocations | Self::Wakes => {
                tracer == Stream
            }
            Self::Filtered | Self::Size => tracer == Flight,
            Self::Frames | Self::Counters | Self::Startup | Self::WholeProgram => {
                matches!(tracer, Flight | Stream)
            }
            Self::Off => !matches!(tracer, Stream | Layer),
            Self::Cdylib => tracer != Layer,
            Self::Leaf
            | Self::Threads
            | Self::Tree
            | Self::Marks
            | Self::Arguments
            | Self::Polls
            | Self::Tail => true,
        }
    }

    /// How many processes a round runs. A cheap call differs more between two processes than within one, and is
    /// quick to measure.
    pub(super) fn processes(self, tracer: Tracer) -> u32 {
        match (self, tracer) {
            _ if self == Self::Size || self.stands_apart() => 0,
            (Self::Startup, _) => 1,
            (Self::Off, _) | (_, Tracer::Flight | Tracer::Stream | Tracer::Tracy) => MOST_PROCESSES,
            _ => 1,
        }
    }

    /// Whether the calls are meant to be in the trace.
    pub(super) fn records(self) -> bool {
        !matches!(self, Self::Off | Self::Filtered)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Tracer {
    /// Flightline in flight mode
    Flight,
    /// Flightline in stream mode
    Stream,
    /// puffin, with a sink that discards
    Puffin,
    /// tracy-client, with a viewer on the loopback interface that only counts
    Tracy,
    /// measureme, writing a file
    Measureme,
    /// clang's XRay in flight data recorder mode; needs clang-22 and its runtime
    Xray,
    /// fastrace, with a reporter that discards
    Fastrace,
    /// The `tracing` crate with Flightline's layer, in stream mode
    Layer,
    /// The `tracing` crate with tracing-chrome, writing a file
    TracingChrome,
}

impl Tracer {
    /// The name of its feature in `benches/peers`, and the stem of its programs' names.
    pub(super) fn program(self) -> String {
        match self {
            Self::Flight | Self::Stream => "flightline".to_owned(),
            _ => name(&self),
        }
    }

    /// The value of `FLIGHTLINE` that turns it on.
    pub(super) fn mode(self) -> &'static str {
        match self {
            Self::Flight => "flight",
            Self::Stream | Self::Layer => "stream",
            _ => "off",
        }
    }

    /// Whether it keeps only the recent past, by design.
    pub(super) fn overwrites(self) -> bool {
        matches!(self, Self::Flight | Self::Xray)
    }
}

/// The word for a case or a tracer on the command line.
pub(super) fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}
