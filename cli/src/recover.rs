//! `flightline recover`: a whole trace from a cut file, or from the rings of a process that was killed.

mod recording;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub(crate) use self::recording::PersistedRecording;
use crate::files;
use crate::input::{TraceArgs, UsageError};
use crate::terminal::{note, warn};

const EXAMPLES: &str = "Examples:
  flightline recover app.xray -o whole.xray      mend a file that was cut
  flightline recover /var/tmp/rings -o app.xray  read the directory that FLIGHTLINE_PERSIST named";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A trace that was cut, or the directory that FLIGHTLINE_PERSIST named; it is left as it is
    #[arg(value_name = "FILE_OR_DIR")]
    input: PathBuf,

    /// The trace to write; if the directory holds several processes, the later ones get .p<pid> in the name
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub(crate) fn run(Args { input, output }: Args) -> Result<()> {
    if !input.is_dir() {
        return crate::convert::mend(&TraceArgs { traces: vec![input], map: None }.open()?, &output);
    }
    let found = PersistedRecording::find_in(&input)?;
    if found.is_empty() {
        bail!("{} holds no persisted rings: a process that ends cleanly leaves none", input.display());
    }
    if files::is_standard_stream(&output) || files::is_gzipped(&output) {
        bail!(UsageError("rings are recovered to a plain file: `convert -f xray` can then pack it"));
    } else if found.len() > 1 && !files::allows_siblings(&output) {
        bail!("{} holds several processes, and each needs a file: give -o a file's name", input.display());
    }
    let (mut written, mut failed) = (Vec::<PathBuf>::new(), None);
    for recording in found {
        let result = recording.and_then(|recording| {
            let path =
                first_free(&output, recording.process.pid, |path| written.iter().any(|taken| taken == path));
            recording.recover_to(&path).map(|()| path)
        });
        match result {
            Ok(path) => written.push(path),
            Err(error) => {
                failed.replace(error).into_iter().for_each(|earlier| warn(format_args!("{earlier:#}")))
            }
        }
    }
    match failed {
        Some(error) if written.is_empty() => return Err(error),
        Some(error) => warn(format_args!("{error:#}")),
        None => {}
    }
    note(format_args!("the rings are still in {}: delete them when you are done", input.display()));
    Ok(())
}

/// `path`, or if that `is_taken` the name that the runtime would give process `pid` beside it.
pub(crate) fn first_free(path: &Path, pid: u32, is_taken: impl Fn(&Path) -> bool) -> PathBuf {
    if !files::allows_siblings(path) {
        return path.to_owned();
    }
    let variant = |number: u32| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(if number == 1 { format!(".p{pid}") } else { format!(".p{pid}-{number}") });
        path.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
        path.with_file_name(name)
    };
    let mut candidates = std::iter::once(path.to_owned()).chain((1..).map(variant));
    candidates.find(|candidate| !is_taken(candidate)).unwrap_or_default()
}
