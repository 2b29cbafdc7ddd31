//! Every option and every JSON field is promised for good, so none may be there without being in the manual.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::Desk;

const MANUAL: &str =
    concat!(include_str!("../../../docs/commands.md"), include_str!("../../../docs/diff.md"));

/// The keys of these objects are the traced program's words.
const FREE_KEYS: [&str; 4] = ["args", "properties", "counters", "usual_counters"];

fn missing_from_manual(words: BTreeSet<String>) -> Vec<String> {
    let code = MANUAL.split('`').skip(1).step_by(2);
    let known: BTreeSet<&str> =
        code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')).collect();
    words.into_iter().filter(|word| !known.contains(word.as_str())).collect()
}

fn add_fields(value: &Value, fields: &mut BTreeSet<String>) {
    value.as_array().into_iter().flatten().for_each(|item| add_fields(item, fields));
    for (key, value) in value.as_object().into_iter().flatten() {
        fields.insert(key.clone());
        match value.as_str() {
            Some(kind) if key == "kind" => _ = fields.insert(kind.to_owned()),
            _ if FREE_KEYS.contains(&key.as_str()) => {}
            _ => add_fields(value, fields),
        }
    }
}

#[test]
fn every_json_field_is_in_the_manual() {
    let (desk, mut fields) = (Desk::with_kept(""), BTreeSet::new());
    desk.write("game.xray", &crate::view::scene::game().bytes());
    desk.write("sampled.xray", &crate::view::scene::sampled(true).bytes());
    desk.write("linked.xray", &crate::view::linked::linked(true).bytes());
    let reports = [
        "info",
        "account --per-thread",
        "tree --depth 3",
        "callers --of *",
        "slowest --of *",
        "diff game.xray",
    ];
    for trace in
        ["everything.xray", "triggered.xray", "overflow.xray", "muted.xray", "game.xray", "sampled.xray"]
    {
        reports.iter().for_each(|report| add_fields(&desk.json(&format!("{report} {trace}")), &mut fields));
    }
    for report in [
        "frames game.xray",
        "frames sampled.xray",
        "hotspots sampled.xray",
        "frames linked.xray",
        "slowest --of request linked.xray",
        "tree --linked linked.xray",
    ] {
        add_fields(&desk.json(report), &mut fields);
    }
    add_fields(&desk.dump("linked.xray").into(), &mut fields);
    add_fields(&desk.dump("sampled.xray").into(), &mut fields);
    add_fields(&desk.dump("everything.xray").into(), &mut fields);
    assert!(fields.len() > 90, "{fields:?}");
    assert_eq!(missing_from_manual(fields), [""; 0]);
}

#[test]
fn every_option_of_a_report_is_in_the_manual() {
    let desk = Desk::new();
    let reports = ["info", "account", "tree", "callers", "slowest", "frames", "hotspots", "diff", "dump"];
    let help = reports.map(|report| desk.text(&format!("{report} --help"))).concat();
    let words = help.split(|c: char| !c.is_alphanumeric() && c != '-');
    let options: BTreeSet<String> = words.filter(|word| word.starts_with("--")).map(str::to_owned).collect();
    assert!(options.contains("--fail-above"), "{help}");
    assert_eq!(missing_from_manual(options), [""; 0]);
}
