//! Standard output, as JSON and as CSV.

use std::borrow::Cow;
use std::io::{self, BufWriter, StdoutLock, Write};

use flightline_analysis::text::{is_unprintable, printable};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

pub(crate) type Stdout = BufWriter<StdoutLock<'static>>;

/// Runs `write` on buffered standard output.
pub(crate) fn to_stdout<E: From<io::Error>>(
    write: impl FnOnce(&mut Stdout) -> Result<(), E>,
) -> Result<(), E> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

/// JSON must escape only the controls below the space. This escapes the others too, since it may be shown raw.
struct SafeJson;

impl serde_json::ser::Formatter for SafeJson {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        for piece in fragment.split_inclusive(is_unprintable) {
            match piece.char_indices().next_back().filter(|&(_, last)| is_unprintable(last)) {
                Some((at, last)) => write!(out, "{}\\u{:04x}", &piece[..at], u32::from(last))?,
                None => out.write_all(piece.as_bytes())?,
            }
        }
        Ok(())
    }
}

/// Writes `value` without a line break.
pub(crate) fn json_value(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, SafeJson))?)
}

/// Writes `value` as one line.
pub(crate) fn json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    json_value(out, value)?;
    out.write_all(b"\n")
}

/// Writes a line of titles, and for each row the JSON fields that they name. `a.b` is field `b` of field `a`.
pub(crate) fn csv<R: Serialize>(
    out: &mut impl Write,
    columns: &str,
    rows: impl IntoIterator<Item = R>,
) -> io::Result<()> {
    writeln!(out, "{columns}")?;
    rows.into_iter().try_for_each(|row| csv_row(out, columns, &row))
}

/// Writes one row of [`csv()`].
pub(crate) fn csv_row(out: &mut impl Write, columns: &str, row: &impl Serialize) -> io::Result<()> {
    let row = serde_json::to_value(row)?;
    let cell = |column: &str| match column.split('.').fold(&row, |value, field| &value[field]) {
        Value::Null => Cow::from(""),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text)).into()
        }
        Value::String(text) => printable(text),
        other @ (Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_)) => {
            printable(&other.to_string()).into_owned().into()
        }
    };
    for (at, cell) in columns.split(',').map(cell).enumerate() {
        let separator = if at == 0 { "" } else { "," };
        // Some spreadsheets split at semicolons, and would find a formula after one.
        if cell.contains([',', '"', ';']) {
            write!(out, "{separator}\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            write!(out, "{separator}{cell}")?;
        }
    }
    writeln!(out)
}
