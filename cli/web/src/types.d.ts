// What the server sends. Times are nanoseconds from the trace's start, unless a field says otherwise.

export interface Range { from: number; to: number }

export interface Status { state: "loading" | "ready"; progress: number }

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
}

export interface FrameSeries { name: string; process: number; guards: boolean; count: number; p50: number; max: number }

export interface FunctionRow { id: number; name: string; partial: boolean; count: number; total: number; self: number; max: number }

export interface Trace {
  files: string[]; duration: number; events: number;
  /** Null if the files do not count them. */
  droppedCalls: number | null;
  warnings: string[];
  /** Settings and triggers that the recording states. */
  notes: string[];
  processes: { pid: number; name: string }[];
  threads: Thread[]; counters: Counter[]; frames: FrameSeries[];
  /** Calls in each of many equal parts of the trace. */
  activity: number[];
  functions: FunctionRow[];
}

export type Lane =
  | { kind: "calls"; thread: number; depth: number }
  | { kind: "marks" | "offCpu" | "gaps"; thread: number }
  | { kind: "frames" | "counter"; series: number };

export interface Label { name: string; partial: boolean }

/** One flat list of numbers for each lane asked for. `spans.js` names them. */
export interface ViewportReply { labels: Label[]; lanes: number[][] }

export interface Distribution {
  count: number; p50: number; p99: number; max: number;
  bins: { from_ns: number; to_ns: number; count: number }[];
}

export interface TimeSplit { running_ns: number; preempted_ns: number; blocked_ns: number; unknown_ns: number }

export type Pairs = [string, string][];

interface Placed { id: number; thread: number; start: number; duration: number }

export interface Call extends Placed {
  kind: "call"; depth: number; name: string; partial: boolean;
  source: string | null; site: string | null;
  clipped: boolean; open: boolean; abandoned: boolean;
  self: number | null; offCpu: TimeSplit | null;
  arguments: Pairs; properties: Pairs;
  /** Whether some of its properties were not looked for, or not sent. */
  moreProperties: boolean;
  /** Its callers, innermost first. */
  stack: string[];
  task: { id: string; first: boolean; outcome: string | null } | null;
  distribution: Distribution;
}

export interface Frame extends Placed { kind: "frame"; series: number; name: string; distribution: Distribution }

export interface Mark extends Placed { kind: "mark"; name: string }

/** A gap, damage, a stall or time off the CPU. */
export interface Interval extends Placed { kind: "interval"; name: string; facts: Pairs }

export type Item = Call | Frame | Mark | Interval;

export interface FrameCauses {
  index: number;
  causes: {
    function: number | null; name: string; partial: boolean; excess: number; awaiting: number;
    thread: number | null; moreThreads: number;
  }[];
  offCpu: TimeSplit | null;
  counters: Record<string, number>;
}

export type Step = "next" | "previous" | "slowest" | "next-poll" | "previous-poll" | "caller";

export interface Matches { functions: FunctionRow[]; marks: { name: string; label: number }[]; more: number }

export interface FlameNode { name: string; depth: number; offset: number; total: number; count: number }

export interface RangeReport { functions: FunctionRow[]; flame: FlameNode[] | null }

export type Selection = { kind: "item"; item: Item } | { kind: "range"; range: Range; thread: number | null } | null;
