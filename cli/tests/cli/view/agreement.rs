//! The viewer against `info`, `account`, `slowest` and `frames`, on scenes that all of them are shown.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::{Server, scene};
use crate::{Desk, fields};

/// The files of each scene. Those in `kept` were recorded from real programs.
const SCENES: [&str; 8] = [
    "game.xray crowd.xray",
    "shop.1.xray shop.2.xray",
    "snapshot.xray",
    "kept/server.xray",
    "kept/game.xray",
    "kept/snapshot.1.xray",
    "kept/dropped.xray",
    "program.xray",
];

fn desk() -> Desk {
    let (desk, kept) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/kept/0.1.0"));
    scene::write_all(desk.path());
    std::os::unix::fs::symlink(kept, desk.path().join("kept")).unwrap();
    desk
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

/// The commands round a sum of ticks, and the viewer each call.
fn assert_close(ours: &Value, theirs: &Value, what: &Value) {
    assert!(number(ours).abs_diff(number(theirs)) <= 1, "{ours} against {theirs} in {what}");
}

/// One scene, as the viewer and the commands are shown it.
struct Scene<'a> {
    desk: &'a Desk,
    files: &'a str,
    server: Server,
    summary: Value,
}

impl<'a> Scene<'a> {
    fn new(desk: &'a Desk, files: &'a str) -> Self {
        let server = Server::on(desk, files);
        Self { desk, files, summary: server.ask("trace"), server }
    }

    fn report(&self, command: &str, options: &[&str]) -> Value {
        let mut command = self.desk.command(&format!("{command} {} --format json", self.files));
        let output = command.args(options).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{command:?}: {output:?}"))
    }

    /// The pid and the tid of a thread that the viewer names by its index.
    fn ids_of(&self, thread: &Value) -> Value {
        let thread = &self.summary["threads"][number(thread) as usize];
        json!([self.summary["processes"][number(&thread["process"]) as usize]["pid"], thread["tid"]])
    }

    /// The items that are drawn in a lane between two times.
    fn drawn(&self, lane: Value, from: u64, to: u64) -> Vec<Value> {
        let reply =
            self.server.post("viewport", &json!({"from": from, "to": to, "columns": 1000, "lanes": [lane]}));
        list(&reply["lanes"][0])
            .chunks(8)
            .map(|span| self.server.ask(&format!("item?id={}", span[6])))
            .collect()
    }

    /// The frame of a line of `frames`.
    fn frame(&self, series: usize, line: &Value) -> Value {
        let (start, length) = (number(&line["start_ns"]), &line["duration_ns"]);
        let lane = json!({"kind": "frames", "series": series});
        let candidates = match length.as_u64() {
            Some(_) if line["clipped"] == true => self.drawn(lane, start, start + 1),
            Some(length) => self.drawn(lane, start + length - 1, start + length + 1),
            None => list(&self.summary["frames"][series]["open"]).to_vec(),
        };
        let is_it = |it: &&Value| {
            it["start"] == start && self.ids_of(&it["thread"]) == json!([line["pid"], line["tid"]])
        };
        let found =
            candidates.iter().find(is_it).unwrap_or_else(|| panic!("{line} is not among {candidates:?}"));
        self.server.ask(&format!("item?id={}", found["id"]))
    }

    fn check_info(&self) {
        let (info, summary) = (self.report("info", &[]), &self.summary);
        assert_eq!([&summary["events"], &summary["droppedCalls"]], [&info["events"], &info["dropped_calls"]]);
        assert_eq!(fields(&summary["threads"], "tid,name"), fields(&info["threads"], "tid,name"));
        let text = self.desk.text(&format!("info {}", self.files));
        let mut gaps = 0;
        for (thread, _) in list(&summary["threads"]).iter().enumerate().filter(|(_, it)| it["gaps"] == true) {
            let items =
                self.drawn(json!({"kind": "gaps", "thread": thread}), 0, number(&summary["duration"]));
            for gap in items.iter().filter(|item| item["name"] == "gap") {
                assert!(
                    text.contains(&format!(": {}\n", gap["facts"][0][1].as_str().unwrap())),
                    "{gap} in {text}"
                );
                gaps += 1;
            }
        }
        assert_eq!(gaps > 0, info["dropped_calls"] != 0);
    }

    fn check_account_and_slowest(&self) {
        let account = self.report("account", &[]);
        assert!(!list(&account["functions"]).is_empty());
        let range = self.server.ask("range");
        for row in list(&account["functions"]).iter().filter(|row| row["count"] != 0) {
            let is_it = |it: &&Value| it["name"] == row["name"];
            let shown = list(&self.summary["functions"]).iter().find(is_it).unwrap();
            let figures = [&row["count"], &row["total_ns"], &row["self_ns"]];
            assert_eq!([&shown["count"], &shown["total"], &shown["self"]], figures, "{row}");
            assert_eq!(list(&range["functions"]).iter().find(is_it).unwrap()["count"], row["count"], "{row}");
            assert_close(&shown["max"], row.get("wall_max_ns").unwrap_or(&row["max_ns"]), row);

            let callees = row.get("partial_callees").map_or(0, |names| list(names).len());
            assert_eq!(
                (&shown["partial"], shown["partialCallees"].is_string()),
                (&row["partial"], callees > 0),
                "{row}"
            );

            let call =
                &self.report("slowest", &["--top=1", "--of", row["name"].as_str().unwrap()])["calls"][0];
            let item = self.server.ask(&format!("slowest?function={}", shown["id"]));
            assert_eq!(
                [&item["start"], &item["duration"]],
                [&call["start_ns"], &call["duration_ns"]],
                "{call}"
            );
            assert_eq!(self.ids_of(&item["thread"]), json!([call["pid"], call["tid"]]), "{call}");
            let mut details = item.clone();
            if call.get("polls").is_some() {
                details = self.server.ask(&format!("task?id={}", item["id"]));
                let theirs = [&call["busy_ns"], &call["polls"], &call["outcome"]];
                assert_eq!([&details["busy"], &details["polls"], &details["outcome"]], theirs, "{call}");
            }
            let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
            let theirs =
                call["args"].as_object().unwrap().iter().map(|(name, value)| (name.clone(), text(value)));
            let ours = list(&details["arguments"]).iter().map(|pair| (text(&pair[0]), text(&pair[1])));
            assert_eq!(BTreeMap::from_iter(ours), BTreeMap::from_iter(theirs), "{call}");
            assert_eq!(details["self"], call["self_ns"], "{call}");
        }
    }

    fn check_groups(&self, by: &str) {
        let account = self.report("account", &["--group", by]);
        let [whole, range] = ["groups", "range"].map(|route| self.server.ask(&format!("{route}?group={by}")));
        let rows: Vec<_> = list(&account["functions"]).iter().filter(|row| row["count"] != 0).collect();
        assert!(!rows.is_empty());
        for row in rows {
            let is_it = |it: &&Value| it["name"] == row["name"];
            let shown = list(&whole).iter().find(is_it).unwrap();
            let figures = [&row["count"], &row["total_ns"], &row["self_ns"], &row["partial"]];
            assert_eq!(
                [&shown["count"], &shown["total"], &shown["self"], &shown["partial"]],
                figures,
                "{row}"
            );
            assert_eq!(
                shown["partialCallees"].is_string(),
                !list(&row["partial_callees"]).is_empty(),
                "{row}"
            );
            assert_eq!(list(&range["functions"]).iter().find(is_it).unwrap()["count"], row["count"], "{row}");
            assert_close(
                &shown["max"],
                &self.server.ask(&format!("slowest?function={}", shown["id"]))["duration"],
                row,
            );
        }
    }

    /// Gives the number of frames that were compared.
    fn check_frames(&self) -> usize {
        let mut compared = 0;
        for (index, series) in list(&self.summary["frames"]).iter().enumerate() {
            let report = self.report("frames", &["--top=30", "--name", series["name"].as_str().unwrap()]);
            let theirs = [&report["count"], &report["p50_ns"], &report["max_ns"]];
            assert_eq!([&series["count"], &series["p50"], &series["max"]], theirs);
            for line in list(&report["slowest"]).iter().chain(list(&report["open"])) {
                let frame = self.frame(index, line);
                assert_eq!(&frame["duration"], line.get("at_least_ns").unwrap_or(&line["duration_ns"]));
                let ours = self.server.ask(&format!("causes?id={}", frame["id"]));
                assert_eq!(
                    (&ours["index"], &frame["open"]),
                    (&line["index"], &json!(line["duration_ns"].is_null()))
                );
                assert_eq!(fields(&ours["calls"], "name"), fields(&line["calls"], "name"));
                let causes =
                    list(&ours["causes"]).iter().filter(|it| !it["function"].is_null()).cloned().collect();
                assert_eq!(
                    fields(&causes, "name,excess,self,awaiting"),
                    fields(&line["causes"], "name,excess_ns,self_ns,awaiting_ns")
                );
                for (ours, theirs) in list(&causes).iter().zip(list(&line["causes"])) {
                    let place =
                        ours["thread"].as_u64().map_or(json!([null, null]), |_| self.ids_of(&ours["thread"]));
                    assert_eq!(place, json!([theirs["pid"], theirs["tid"]]), "{line}");
                    assert_eq!(self.server.ask(&format!("item?id={}", ours["item"]))["name"], theirs["name"]);
                }
                compared += 1;
            }
        }
        compared
    }
}

#[test]
fn the_viewer_gives_the_answers_of_the_commands() {
    let (desk, mut compared) = (desk(), Vec::new());
    for files in SCENES {
        println!("{files}");
        let scene = Scene::new(&desk, files);
        scene.check_info();
        scene.check_account_and_slowest();
        scene.check_groups("crate");
        scene.check_groups("generic");
        compared.push(scene.check_frames());
    }
    assert!(compared[..5].iter().all(|&frames| frames > 0), "{compared:?}");
}

#[test]
fn each_cause_that_a_request_awaited_leads_to_its_own_task() {
    let desk = desk();
    let scene = Scene::new(&desk, SCENES[1]);
    let (report, mut followed) = (scene.report("frames", &["--top=30"]), 0);
    for line in list(&report["slowest"]).iter().chain(list(&report["open"])) {
        let causes = scene.server.ask(&format!("causes?id={}", scene.frame(0, line)["id"]));
        let request = line["calls"][0]["args"]["id"].to_string();
        assert_eq!(causes["calls"][0]["arguments"], json!([["id", request]]));
        for cause in list(&causes["causes"]).iter().filter(|cause| cause["awaiting"] != 0) {
            let task = scene.server.ask(&format!("task?id={}", cause["item"]));
            assert_eq!(task["arguments"], json!([["row", request]]), "{line}");
            followed += 1;
        }
    }
    assert!(followed >= 2, "{followed}");
}

#[test]
fn the_filter_on_threads_picks_those_of_the_option() {
    let desk = desk();
    let scene = Scene::new(&desk, SCENES[1]);
    let workers = json!([[501], [502], [511], [512]]);
    for (filter, expected) in [
        ("tokio-runtime-worker", &workers),
        ("tokio-runtime-worker-*", &workers),
        ("*-worker", &workers),
        ("tokio-*", &workers),
        ("sh?p", &json!([[50], [51]])),
        ("511", &json!([[511]])),
    ] {
        assert_eq!(
            &fields(&scene.report("info", &["--thread", filter])["threads"], "tid"),
            expected,
            "{filter}"
        );
        let shown = scene.server.ask(&format!("threads?filter={filter}"));
        assert_eq!(&list(&shown).iter().map(|it| json!([scene.ids_of(it)[1]])).collect::<Value>(), expected);
    }
    for filter in ["shopping", "*-7", "tokio-runtime-blocking"] {
        assert_eq!(desk.run(&format!("info {} --thread {filter}", scene.files)).status, 1, "{filter}");
        assert_eq!(scene.server.ask(&format!("threads?filter={filter}")), json!([]));
    }
}
