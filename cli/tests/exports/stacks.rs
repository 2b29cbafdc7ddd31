//! Folded stacks and the flame graph.

use flightline_format::Event;
use flightline_format::event::GapCause;

use crate::samples;
use crate::support::{Folder, rows, succeed, text};
use crate::testing::TraceBuilder;

const PRINTED: &str = r#"=a"b\c;<script>&\u{1b}[31m\n é"#;

#[test]
fn a_line_has_a_stack_and_its_self_time_without_gaps() {
    let folder = Folder::with(samples::everything().bytes());
    let output = succeed(&mut folder.command("flightline convert -f folded -o - t.xray"));
    let hostile = PRINTED.replace(';', "；");
    assert_eq!(
        text(&output.stdout),
        format!(
            "main 450\nmain;draw 200\nmain;draw;{hostile} 200\nmain;fetch 50\nserve 770\nserve;fetch 30\n"
        )
    );
    assert!(text(&output.stderr).contains("5 calls were dropped"));

    let window =
        folder.stdout("flightline convert -f folded -o - t.xray --since 350ns --until 750ns --thread main");
    assert_eq!(window, "main 250\nmain;draw 50\nmain;fetch 50\n");
}

#[test]
fn a_cut_call_loses_the_time_of_gaps_once_wherever_they_are_recorded() {
    let gap = |from, to| {
        let [from, to] = [from, to].map(|time: u64| TraceBuilder::ORIGIN + time);
        Event::Gap { cause: GapCause::RingFull, calls: 1, events: 0, from, to }
    };
    let mut trace = TraceBuilder::new();
    trace.enter("main", 0).event_at(gap(10, 30), 30).event_at(gap(20, 40), 40);
    let folder = Folder::with(trace.enter("f", 100).event(gap(60, 150)).script("f<200 main<300").bytes());
    assert_eq!(folder.stdout("flightline convert -f folded -o - t.xray --until 50ns"), "main 20\n");
    assert_eq!(folder.stdout("flightline convert -f folded -o - t.xray --until 80ns"), "main 30\n");
}

#[test]
fn the_self_time_of_an_open_call_is_rounded_once() {
    let mut trace = TraceBuilder::new();
    trace.header.frequency = 3_000_000_000;
    trace.enter("main", 0);
    (0..300).for_each(|call| _ = trace.call("f", 3 * call, 3 * call + 1));
    let folder = Folder::with(trace.mark("end", 900).bytes());
    assert_eq!(folder.stdout("flightline convert -f folded -o - t.xray"), "main 200\nmain;f 100\n");
}

#[test]
fn self_times_are_those_of_account() {
    let folder = Folder::with(samples::random(5000, 1).0.bytes());
    let folded = folder.stdout("flightline convert -f folded -o - t.xray");
    let account = folder.json("flightline account --format json t.xray");
    let functions = rows(&account["functions"], &["name", "self_ns"]);
    assert_eq!(functions.len(), 20);
    for (name, self_ns) in functions.iter().map(|row| row.split_once(' ').unwrap()) {
        let lines = folded.lines().map(|line| line.rsplit(';').next().unwrap().split_once(' ').unwrap());
        let sum: u64 = lines.filter(|line| line.0 == name).map(|line| line.1.parse::<u64>().unwrap()).sum();
        assert_eq!(sum.to_string(), self_ns, "{name}");
    }
}

#[test]
fn a_very_deep_recursion_is_merged_and_keeps_its_time() {
    let mut trace = TraceBuilder::new();
    (0..50_000).for_each(|time| _ = trace.enter("r", time));
    (50_000..100_000).for_each(|time| _ = trace.exit("r", time));
    let folder = Folder::with(trace.bytes());
    assert!(
        folder.stderr("flightline convert -f folded -o out t.xray").contains("47952 calls deeper than 2048")
    );
    let times: Vec<u64> =
        text(&folder.read("out")).lines().map(|it| it.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert_eq!((times.len(), times.iter().sum()), (2048, 99_999));
}

#[test]
#[ignore = "needs python3: run `cargo xtask test`"]
fn the_flame_graph_is_xml_whose_bars_are_as_wide_as_their_time() {
    let folder = Folder::with(samples::everything().bytes());
    folder.stdout("flightline convert -f svg -o t.svg t.xray --thread main");
    let script = "from xml.etree import ElementTree\n\
                  for title, bar, *_ in ElementTree.parse('t.svg').findall('{*}g'):\n  \
                  print(bar.get('x'), bar.get('y'), bar.get('width'), title.text)";
    assert_eq!(
        text(&succeed(folder.command("python3 -X utf8 -c").arg(script)).stdout).lines().collect::<Vec<_>>(),
        [
            "10.00 84 1180.00 all (900 ns, 100.00%)",
            "10.00 68 1180.00 main (900 ns, 100.00%)",
            "10.00 52 524.44 draw (400 ns, 44.44%)",
            "534.44 52 65.56 fetch (50 ns, 5.56%)",
            &format!("10.00 36 262.22 {PRINTED} (200 ns, 22.22%)"),
        ]
    );
}

#[test]
fn sampled_callees_take_their_time_from_the_call_and_are_labelled() {
    let folder = Folder::with(samples::with_inside().bytes());
    let expected = "outer 8000000\nouter;compare [10 samples];memcmp [10 samples] 10000000\n\
                    outer;inner;[kernel] [12 samples] 12000000\n";
    assert_eq!(folder.stdout("flightline convert -f folded -o - t.xray"), expected);
    assert!(folder.stdout("flightline convert -f svg -o - t.xray").contains("10 samples"));
    let by_allocations = folder.stdout("flightline convert -f folded --weight allocations -o - t.xray");
    assert_eq!(by_allocations, "outer 3\nouter;inner 4\n");
}
