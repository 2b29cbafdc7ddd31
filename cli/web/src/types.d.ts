// What the server sends. Times are nanoseconds from the trace's start, unless a field says otherwise.

export interface Range { from: number; to: number }

/** Starts and ends, in order. */
export type Periods = [number, number][];

export interface Status { state: "loading" | "ready" | "live"; progress: number }

/** One timeline of a trace that is followed. */
export interface Edition {
  id: number;
  /** The server has earlier calls, and has let go of yet earlier ones. */
  hasEarlier: boolean; isCut: boolean;
  isSnapshot: boolean;
}

/** As `flightline control` gives it. */
export interface ProcessStatus {
  pid: number; program: string; mode: string; file: string | null; failure: string | null;
  saved: { path: string; events: number } | null;
}

export type Wish = "newest" | "whole" | { hold: number };
export type Action = "stop" | "snapshot" | { start: "stream" | "flight" };

export interface News {
  subject: string; pulse: "waiting" | "growing" | "behind" | "ended" | "silent"; edition: Edition | null;
  process: ProcessStatus | null; isReachable: boolean; problem: string | null; keptBytes: number;
}

export interface Thread {
  process: number; tid: number; name: string;
  /** How many rows of calls it has. */
  depth: number;
  /** Calls that lie too deep to be drawn. */
  tooDeep: number;
  /** When it has records. */
  from: number; to: number;
  calls: number; marks: boolean; offCpu: boolean; gaps: boolean;
}

export interface Counter {
  name: string; process: number; thread: number | null; min: number; max: number;
  /** Its last value holds until then. */
  to: number;
  /** When it may have changed without a sample in the trace. */
  uncovered: Periods;
}

/** A frame that has no end, and so is in no figure. */
export interface OpenFrame { id: number; thread: number; start: number; duration: number; flags: number }

/** The frames of one name, in all processes. */
export interface FrameSeries {
  name: string; processes: number[]; guards: boolean; count: number; p50: number; max: number;
  /** Several are usually under way at once. */
  overlap: boolean;
  /** The id and the duration of the longest that has ended, which may be clipped. */
  slowest: [number, number] | null;
  /** The longest, of `openTotal`. */
  open: OpenFrame[]; openTotal: number;
}

/** What the rows of a table are, if not single functions. */
export type Group = "generic" | "crate";

export interface Allocated { allocations: number; allocated_bytes: number }

/** A function that only samples show, on one path. `usual_ns` is its time in a usual frame. */
export interface SampledCallee { name: string; depth: number; samples: number; total_ns: number; self_ns: number; usual_ns?: number }

/** The samples in some self time. `callees` has those with enough of them, each followed by its own callees. */
export interface Sampled { samples: number; own_samples: number; callees: SampledCallee[] }

/** What the width of a bar in a flame graph stands for. */
export type Weight = "time" | "traced-time" | "allocations" | "allocated-bytes";

export interface FunctionRow extends Partial<Allocated> {
  /** Of a group, `id` is the function that has its slowest call. */
  id: number; name: string; partial: boolean; count: number; total: number; self: number; max: number;
  /** The callees whose missing calls may be in its self time. */
  partialCallees: string | null;
  /** It is asynchronous: `count` is of its tasks, and `max` is a wall time. */
  tasks: boolean;
  /** Short tasks may be missing from `count`. */
  atLeast: boolean;
}

export interface Trace {
  /** Differs between traces in which an item's id could mean different things. */
  identity: string;
  /** Its first and last moment. Only one that is followed starts after 0. */
  start: number; duration: number;
  files: string[]; events: number;
  /** Null if the files do not count them. */
  droppedCalls: number | null;
  hasSamples: boolean; hasAllocations: boolean; hasLinks: boolean;
  warnings: string[];
  /** Settings and triggers that the recording states. */
  notes: string[];
  processes: { pid: number; name: string; taskRows: number }[];
  threads: Thread[]; counters: Counter[]; frames: FrameSeries[];
  /** Calls in each of many equal parts of the trace. */
  activity: number[];
  /** When any thread is not covered. */
  uncovered: Periods;
  functions: FunctionRow[];
}

export type Lane =
  | { kind: "calls"; thread: number; depth: number }
  | { kind: "marks" | "offCpu" | "gaps"; thread: number }
  | { kind: "tasks"; process: number; row: number }
  | { kind: "frames"; series: number; process?: number }
  | { kind: "counter"; series: number };

export interface Label { name: string; partial: boolean }

/** One flat list of numbers for each lane asked for. `spans.js` names them. `found` has only the search's matches. */
export interface ViewportReply { labels: Label[]; lanes: number[][]; found: number[][] }

export interface Distribution {
  count: number; p50: number; p99: number; max: number;
  bins: { from_ns: number; to_ns: number; count: number }[];
}

export interface TimeSplit { running_ns: number; preempted_ns: number; blocked_ns: number; unknown_ns: number }

export type Pairs = [string, string][];

interface Placed { id: number; thread: number; start: number; end: number; duration: number; clipped: boolean; open: boolean; abandoned: boolean }

export interface Call extends Placed {
  kind: "call"; depth: number; name: string; partial: boolean;
  source: string | null; site: string | null; partialCallees: string | null;
  self: number | null; offCpu: TimeSplit | null; allocated: Allocated | null;
  arguments: Pairs; properties: Pairs;
  /** Whether some of its properties were not looked for, or not sent. */
  moreProperties: boolean;
  /** Its callers, innermost first. */
  stack: string[];
  poll: boolean;
  distribution: Distribution;
}

export interface Task extends Placed { kind: "task"; row: number; name: string; partial: boolean; source: string | null; distribution: Distribution }

export interface TaskDetails {
  id: string; wall: number; whole: boolean; clipped: boolean; busy: number; polls: number; outcome: string; self: number | null;
  /** Which of the polls was asked about, counted from 1. */
  place: number | null;
  sampled: Sampled | null; allocated: Allocated | null;
  arguments: Pairs; properties: Pairs; moreValues: boolean;
}

export interface Frame extends Placed { kind: "frame"; series: number; name: string; distribution: Distribution }

export interface Mark extends Placed { kind: "mark"; name: string }

/** A gap, damage, a stall, time that is not covered, or time off the CPU. */
export interface Interval extends Placed { kind: "interval"; name: string; facts: Pairs }

export type Item = Call | Task | Frame | Mark | Interval;

export interface Cause {
  function: number | null; name: string; partial: boolean; excess: number; self: number; awaiting: number;
  /** Set if it ran there only meanwhile, and not for the frame. */
  thread: number | null; moreThreads: number;
  sampled: Sampled | null;
  /** The task or the call that it leads to. */
  item: number | null;
}

export interface FrameCauses {
  index: number | null;
  calls: { name: string; arguments: Pairs }[];
  causes: Cause[];
  offCpu: TimeSplit | null;
  counters: Record<string, number>;
  allocated: Allocated | null; usualAllocated: Allocated | null;
}

export type Step = "next" | "previous" | "slowest" | "next-poll" | "previous-poll" | "first-poll" | "task" | "caller";

export interface Matches { functions: FunctionRow[]; marks: { name: string; label: number }[]; more: number }

/** With `samples`, it is an estimate. */
export interface FlameNode { name: string; depth: number; offset: number; total: number; count: number; samples: number | null }

export interface RangeReport { functions: FunctionRow[]; flame: FlameNode[] | null; omissions: string[] }

export type Selection = { kind: "item"; item: Item } | { kind: "range"; range: Range; thread: number | null } | null;

/** What a part of a critical path is. */
export type How = "own" | "queued" | "running" | "holding-thread" | "awaiting" | "unknown";
/** `depth` and `item` are those of the call there, if there is one. */
export interface LinkEnd { thread: number; time: number; depth: number | null; item: number | null }
/** `leaves` and `arrives` say which of its ends are in the selected item. */
export interface Link { kind: "wake" | "flow"; from: LinkEnd; to: LinkEnd; leaves: boolean; arrives: boolean }
export interface PathStep { start: number; end: number; how: How; name: string | null; item: number | null }
export interface WaitedFor { name: string | null; duration: number; how: How; arguments: Pairs; item: number | null }
export interface Links { links: Link[]; moreLinks: number; path: PathStep[]; queued: number | null; waitedFor: WaitedFor[] }
