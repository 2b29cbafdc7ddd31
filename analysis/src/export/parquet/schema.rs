//! The tables and their columns, as `docs/fleet.md` describes them. A later version may only add columns.

/// Every table opens with these, which are the same throughout a file.
pub(super) const OF_FILE: &str = "
    required binary recording (STRING); required binary conversion (STRING);
    optional binary host (STRING); optional binary program (STRING); optional binary build_id (STRING);";

/// A row's thread, and its place there.
const PLACE: &str = "required int32 pid; required int32 tid; required int64 tick; required int32 tie;";

fn map(name: &str) -> String {
    format!(
        "required group {name} (MAP) {{ repeated group key_value {{ required binary key (STRING); required binary value (STRING); }} }}"
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TableKind {
    Calls,
    Frames,
    Tasks,
    Marks,
    Counters,
    Samples,
    Links,
    Losses,
    Threads,
    Recordings,
}

impl TableKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::Frames => "frames",
            Self::Tasks => "tasks",
            Self::Marks => "marks",
            Self::Counters => "counters",
            Self::Samples => "samples",
            Self::Links => "links",
            Self::Losses => "losses",
            Self::Threads => "threads",
            Self::Recordings => "recordings",
        }
    }

    /// The columns after [`OF_FILE`].
    pub(super) fn fields(self) -> String {
        const SPAN: &str =
            "required binary name (STRING); optional int64 start_ns; required int64 duration_ns;";
        let details = map("args") + &map("properties");
        match self {
            Self::Calls => format!(
                "{PLACE} {SPAN} required int64 self_ns; required int32 depth; optional int64 task; required boolean partial;
                optional int64 allocations; optional int64 allocated_bytes; {details}"
            ),
            Self::Frames => format!("{PLACE} {SPAN} required boolean guard; required boolean clipped;"),
            Self::Tasks => format!(
                "required int32 pid; required int32 tid; required int64 task; {SPAN} required int64 busy_ns;
                required int64 self_ns; required int64 polls; required binary outcome (STRING); required boolean partial; {details}"
            ),
            Self::Marks => format!("{PLACE} optional int64 time_ns; required binary text (STRING);"),
            Self::Counters => format!(
                "{PLACE} optional int64 time_ns; required binary name (STRING); optional double value;
                required binary text (STRING); required boolean of_thread;"
            ),
            Self::Samples => format!(
                "{PLACE} optional int64 time_ns; required int32 period_ns; required binary name (STRING);
                required binary module (STRING); optional binary traced_call (STRING);
                required group stack (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
            ),
            Self::Links => format!(
                "{PLACE} optional int64 time_ns; required binary kind (STRING); required int64 id; required int32 from_tid;
                optional int64 from_ns;"
            ),
            Self::Losses => "required int32 pid; optional int32 tid; required binary kind (STRING); optional binary cause (STRING);
                optional int64 start_ns; optional int64 duration_ns; optional int64 calls; optional int64 events; optional int64 samples;"
                .to_owned(),
            Self::Threads => "required int32 pid; required int32 tid; required binary name (STRING); optional int64 start_ns;
                required int64 duration_ns;"
                .to_owned(),
            Self::Recordings => format!(
                "required int32 pid; optional int64 start_ns; required int64 duration_ns; required boolean complete;
                optional int64 dropped_calls; required int64 uncounted_calls; required int64 uncounted_tasks; {}
                required group files (LIST) {{ repeated group list {{ required binary element (STRING); }} }}",
                map("settings")
            ),
        }
    }

    /// The rows of a row group. All tables may be filling one at once, and only that of the calls needs to be large.
    pub(super) fn group_rows(self) -> usize {
        if self == Self::Calls { 1 << 18 } else { 1 << 16 }
    }
}
