//! `hotspots` against `perf record`, which samples the same run with a timer and a reader of symbols of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::bench::inside;
use crate::cli::report;
use crate::oracles::{self, Tool};
use crate::traced_crates::{CRATES, RIPGREP, download, plain_copy};
use crate::workspace::target_directory;

const PERF: [Tool; 3] = [
    Tool::new("linux-perf", "command -v perf"),
    Tool::new("libc6-dbg", "test -d /usr/lib/debug/.build-id"),
    Tool::new("llvm-22", "command -v llvm-cxxfilt-22"),
];

const KERNEL: &str = "[kernel]";
const FEWEST_SAMPLES: f64 = 5000.0;
const MOST_POINTS: f64 = 3.0;
/// The hottest functions are printed, and any other whose shares differ by more than this.
const TOP: usize = 10;
const SHOWN_POINTS: f64 = 0.5;

/// Samples by function. The names lack `<` and `>`, which two demanglers may place differently.
type Profile = BTreeMap<String, f64>;
type Aliases = BTreeMap<String, String>;

pub(super) fn run(sh: &Shell, flightline: &Path) -> Result<()> {
    oracles::require(sh, &PERF)?;
    let aliases = &libc_aliases(sh)?;
    compare(sh, flightline, aliases, "inside", &[inside::build(sh)?.program.into(), "shares".into()])?;

    let ripgrep = {
        let _in_copy = sh.push_dir(plain_copy(sh, RIPGREP, &target_directory(sh)?.join("proof"))?);
        sh.cmd(flightline.with_file_name("cargo-flightline")).args(["build", "--quiet"]).read()?
    };
    let sources = CRATES.into_iter().chain([RIPGREP]).map(|(name, version)| download(sh, name, version));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let options =
        [&*ripgrep, "--no-config", "--no-ignore", "--threads=1", "--line-number", r"\b[a-z]+_\w+\("];
    let paths = sources.iter().cycle().take(2000 * sources.len()).map(OsString::from);
    compare(
        sh,
        flightline,
        aliases,
        "rg",
        &Vec::from_iter(options.map(OsString::from).into_iter().chain(paths)),
    )
}

/// `thread` is the name of the program's only thread.
fn compare(
    sh: &Shell,
    flightline: &Path,
    aliases: &Aliases,
    thread: &str,
    program: &[OsString],
) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [data, trace] = ["perf.data", "t.xray"].map(|name| scratch.path().join(name));
    // Its rate has no factor in common with ours, so neither finds the program in the other's interrupt more than by chance.
    cmd!(sh, "perf record --quiet --no-buildid-cache -e cpu-clock -c 1700003 -o {data} -- env FLIGHTLINE=1 FLIGHTLINE_SAMPLE=499Hz FLIGHTLINE_QUIET=1 FLIGHTLINE_OUTPUT={trace} {program...}")
        .quiet()
        .ignore_stdout()
        .run()?;
    let [ours, theirs] = [our_profile(sh, flightline, &trace)?, perfs_profile(sh, &data, thread)?]
        .map(|profile| with_one_name_each(profile, aliases));
    let [our_total, their_total] = [&ours, &theirs].map(|profile| profile.values().sum::<f64>());
    println!("\n{thread}: {our_total} samples of ours and {their_total} of perf\n  ours   perf");
    ensure!(our_total.min(their_total) >= FEWEST_SAMPLES, "the run was too short");
    let share = |profile: &Profile, total: f64, name: &str| 100.0 * profile.get(name).unwrap_or(&0.0) / total;
    let shares = |name: &str| [share(&ours, our_total, name), share(&theirs, their_total, name)];
    let mut names = Vec::from_iter(ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name))));
    names.sort_by(|a, b| shares(b).iter().sum::<f64>().total_cmp(&shares(a).iter().sum()));
    let difference = |name: &str| (shares(name)[0] - shares(name)[1]).abs();
    for (_, name) in
        names.iter().enumerate().filter(|(rank, name)| *rank < TOP || difference(name) > SHOWN_POINTS)
    {
        let [ours, theirs] = shares(name);
        println!("{ours:5.1}% {theirs:5.1}%  {name:.110}");
    }
    let worst = names.iter().map(|name| difference(name)).fold(0.0, f64::max);
    println!("The greatest difference of any function is {worst:.1} points.");
    ensure!(worst <= MOST_POINTS, "that is more than {MOST_POINTS}");
    Ok(())
}

fn plain(name: &str) -> String {
    name.replace(['<', '>'], "")
}

/// For each name of a function of the C library, the shortest at its address: we say `readlink`, and perf `__GI___readlink`.
fn libc_aliases(sh: &Shell) -> Result<Aliases> {
    let library = cmd!(sh, "cc -print-file-name=libc.so.6").quiet().read()?;
    let notes = cmd!(sh, "llvm-readelf-22 --notes {library}").quiet().read()?;
    let id = notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: "));
    let (folder, file) = id.context("the C library has no build id")?.split_at(2);
    let symbols = cmd!(sh, "llvm-nm-22 --defined-only /usr/lib/debug/.build-id/{folder}/{file}.debug")
        .quiet()
        .read()?;
    let mut by_address = BTreeMap::<&str, Vec<&str>>::new();
    for line in symbols.lines() {
        if let [address, _, name] = Vec::from_iter(line.split(' '))[..] {
            by_address.entry(address).or_default().push(name);
        }
    }
    let mut aliases = BTreeMap::new();
    for mut names in by_address.into_values() {
        names.sort_by_key(|name| name.len());
        aliases.extend(names.iter().map(|&name| (name.to_owned(), names[0].to_owned())));
    }
    Ok(aliases)
}

fn with_one_name_each(profile: Profile, aliases: &Aliases) -> Profile {
    let mut merged = Profile::new();
    for (name, samples) in profile {
        *merged.entry(aliases.get(&name).cloned().unwrap_or(name)).or_default() += samples;
    }
    merged
}

fn our_profile(sh: &Shell, flightline: &Path, trace: &Path) -> Result<Profile> {
    let found = report(sh, flightline, "hotspots", trace)?;
    let mut profile = Profile::new();
    for row in found["functions"].as_array().context("the report has no functions")? {
        let (name, samples) =
            row["name"].as_str().zip(row["samples"].as_f64()).context("a row is incomplete")?;
        *profile.entry(plain(name)).or_default() += samples;
    }
    Ok(profile)
}

/// With all of the kernel's functions as one.
fn perfs_profile(sh: &Shell, data: &Path, thread: &str) -> Result<Profile> {
    let mangled =
        cmd!(sh, "perf script --no-demangle --comms {thread} -F ip,sym -i {data}").quiet().read()?;
    let mut profile = Profile::new();
    for line in cmd!(sh, "llvm-cxxfilt-22").stdin(mangled).quiet().read()?.lines() {
        let (address, name) = line.trim().split_once(' ').context("perf names each sample")?;
        let is_in_kernel = u64::from_str_radix(address, 16)? >> 63 != 0;
        // The standard library's symbols end in a hash, and the compiler numbers some others.
        let name = name.split(" (.").next().unwrap_or(name);
        let name =
            name.rsplit_once("::h").filter(|(_, hash)| hash.len() == 16).map_or(name, |(name, _)| name);
        *profile.entry(plain(if is_in_kernel { KERNEL } else { name })).or_default() += 1.0;
    }
    Ok(profile)
}
