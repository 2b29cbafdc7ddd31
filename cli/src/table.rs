//! Tables that fit the terminal.

mod shorten;

use std::io::{self, Write};

use console::{Style, Term};
use flightline_analysis::text::printable;

use self::shorten::{cut_end, shorten_line, shorten_name, text_width};

const GAP: &str = "  ";

/// Optional columns are left out before text is cut to less than this.
const ROOMY_TEXT: usize = 36;
const SHORTEST_TEXT: usize = 12;

/// What is known of where a table goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Screen {
    /// `None` for a file or a pipe, where nothing is cut.
    pub(crate) width: Option<usize>,
    pub(crate) colour: bool,
}

impl Screen {
    pub(crate) fn stdout() -> Self {
        Self { width: width_of(&Term::stdout()), colour: console::colors_enabled() }
    }

    /// For output that may go to either stream.
    pub(crate) fn plain() -> Self {
        Self { width: width_of(&Term::stderr()), colour: false }
    }

    /// `line`, shortened if it is too long.
    pub(crate) fn fit(self, line: &str) -> String {
        shorten_line(line, self.width.unwrap_or(usize::MAX))
    }

    /// A line of three parts, of which `name` gives way first.
    pub(crate) fn fit_name(self, before: &str, name: &str, after: &str) -> String {
        let room = self.width.unwrap_or(usize::MAX).saturating_sub(text_width(before) + text_width(after));
        self.fit(&[before, &shorten_name(name, room.max(SHORTEST_TEXT)), after].concat())
    }

    /// `sentence`, broken into lines between its words.
    pub(crate) fn wrap(self, sentence: &str) -> String {
        let mut lines: Vec<String> = Vec::new();
        for word in sentence.split(' ') {
            match lines.last_mut() {
                Some(line) if self.width.is_none_or(|width| text_width(line) + text_width(word) < width) => {
                    line.extend([" ", word]);
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines.join("\n")
    }

    pub(crate) fn bold(self) -> Style {
        Style::new().bold().force_styling(self.colour)
    }

    pub(crate) fn alert(self) -> Style {
        Style::new().yellow().force_styling(self.colour)
    }
}

fn width_of(terminal: &Term) -> Option<usize> {
    let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    columns.filter(|&columns| columns > 0).or_else(|| Some(terminal.size_checked()?.1.into()))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    title: &'static str,
    is_text: bool,
    shorten: fn(&str, usize) -> String,
    /// On a narrow screen the columns with the highest number are left out first. Those with 0 always stay.
    drop_rank: u8,
}

impl Column {
    /// Aligned to the right, and never cut. It must hold none of users' text.
    pub(crate) fn number(title: &'static str) -> Self {
        Self { title, is_text: false, shorten: shorten_name, drop_rank: 0 }
    }

    /// Aligned to the left, and shortened if it must be. It may hold users' text.
    pub(crate) fn text(title: &'static str) -> Self {
        Self { title, is_text: true, shorten: shorten_name, drop_rank: 0 }
    }

    /// As [`Self::text`], for remarks, of which the start says most.
    pub(crate) fn note() -> Self {
        Self { shorten: cut_end, ..Self::text("note") }
    }

    pub(crate) fn optional(self, drop_rank: u8) -> Self {
        Self { drop_rank, ..self }
    }
}

/// Cells are kept in one string, because a tree can have millions.
#[derive(Debug)]
pub(crate) struct Table {
    columns: Vec<Column>,
    /// Of the widest cell in each column. A column without content is left out.
    widths: Vec<usize>,
    text: String,
    /// The length of each cell, in bytes and on the screen.
    cells: Vec<(u32, u32)>,
}

impl Table {
    pub(crate) fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let columns: Vec<Column> = columns.into_iter().collect();
        Self { widths: vec![0; columns.len()], columns, text: String::new(), cells: Vec::new() }
    }

    /// Adds a row with one cell for each column.
    pub(crate) fn row<const N: usize>(&mut self, cells: [&str; N]) {
        assert_eq!(N, self.columns.len());
        for ((cell, width), column) in cells.into_iter().zip(&mut self.widths).zip(&self.columns) {
            let cell = if column.is_text { printable(cell) } else { cell.into() };
            let cell_width = if column.is_text { text_width(&cell) } else { cell.chars().count() };
            *width = cell_width.max(*width);
            self.text.push_str(&cell);
            self.cells.push((cell.len() as u32, cell_width as u32));
        }
    }

    /// The width of each column on the screen, with 0 for those that are left out.
    fn fit(&self, screen: Screen) -> Vec<usize> {
        let natural =
            |(column, &width): (&Column, &usize)| if width == 0 { 0 } else { width.max(column.title.len()) };
        let mut widths: Vec<usize> = self.columns.iter().zip(&self.widths).map(natural).collect();
        let Some(room) = screen.width else { return widths };
        let total = |widths: &[usize], text_limit: usize| {
            let shown = self.columns.iter().zip(widths).filter(|(_, width)| **width > 0);
            let limited =
                shown.map(|(column, &width)| if column.is_text { width.min(text_limit) } else { width });
            limited.map(|width| width + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
        };
        while total(&widths, ROOMY_TEXT) > room {
            let optional = (0..widths.len()).filter(|&at| widths[at] > 0 && self.columns[at].drop_rank > 0);
            let Some(at) = optional.max_by_key(|&at| self.columns[at].drop_rank) else { break };
            widths[at] = 0;
        }
        let limit = (SHORTEST_TEXT..=room.min(4096)).rfind(|&limit| total(&widths, limit) <= room);
        for (column, width) in self.columns.iter().zip(&mut widths) {
            if column.is_text {
                *width = limit.unwrap_or(SHORTEST_TEXT).min(*width);
            }
        }
        widths
    }

    /// Writes the titles and the rows, or nothing if there are no rows.
    pub(crate) fn write(&self, out: &mut dyn Write, screen: Screen) -> io::Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let (widths, mut line) = (self.fit(screen), String::new());
        self.lay_out(
            &mut line,
            &widths,
            self.columns.iter().map(|column| (column.title, column.title.len())),
        );
        writeln!(out, "{}", screen.bold().apply_to(&line))?;
        let mut rest = &*self.text;
        for row in self.cells.chunks(self.columns.len()) {
            let cells = row.iter().map(|&(length, width)| {
                let cell;
                (cell, rest) = rest.split_at(length as usize);
                (cell, width as usize)
            });
            self.lay_out(&mut line, &widths, cells);
            line.push('\n');
            out.write_all(line.as_bytes())?;
        }
        let left_out = (0..widths.len()).filter(|&at| widths[at] == 0 && self.widths[at] > 0);
        let titles: Vec<_> = left_out.map(|at| self.columns[at].title).collect();
        if !titles.is_empty() {
            writeln!(out, "{}", screen.wrap(&format!("(no room for {})", titles.join(", "))))?;
        }
        Ok(())
    }

    fn lay_out<'a>(
        &self,
        line: &mut String,
        widths: &[usize],
        cells: impl Iterator<Item = (&'a str, usize)>,
    ) {
        line.clear();
        // Spaces are written only once text follows, so that no line ends in them.
        let mut pending = 0;
        for (((cell, natural), column), &width) in
            cells.zip(&self.columns).zip(widths).filter(|(_, width)| **width > 0)
        {
            let cut = (natural > width).then(|| (column.shorten)(cell, width));
            let cell = cut.as_deref().unwrap_or(cell);
            let padding = width.saturating_sub(cut.as_deref().map_or(natural, text_width));
            let (before, after) = if column.is_text { (0, padding) } else { (padding, 0) };
            pending += before;
            if !cell.is_empty() {
                line.push_str(spaces(std::mem::take(&mut pending)));
                line.push_str(cell);
            }
            pending += after + GAP.len();
        }
    }
}

/// `count` spaces, up to a limit that keeps one very long name from padding every other line.
pub(crate) fn spaces(count: usize) -> &'static str {
    const SPACES: &str = match str::from_utf8(&[b' '; 160]) {
        Ok(spaces) => spaces,
        Err(_) => unreachable!(),
    };
    &SPACES[..count.min(SPACES.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(width: Option<usize>) -> String {
        let columns = [
            Column::number("n"),
            Column::number("extra").optional(1),
            Column::text("name"),
            Column::text("note"),
        ];
        let mut table = Table::new(columns);
        table.row(["1", "22", "app::渲染::very_long_module_name::draw", ""]);
        table.row(["333", "4", "a\x1b[0m", ""]);
        let mut out = Vec::new();
        table.write(&mut out, Screen { width, colour: false }).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_pipe_gets_everything() {
        let expected =
            "  n  extra  name\n  1     22  app::渲染::very_long_module_name::draw\n333      4  a\\u{1b}[0m\n";
        assert_eq!(shown(None), expected);
    }

    #[test]
    fn a_narrow_screen_loses_optional_columns_and_the_middle_of_names() {
        assert_eq!(
            shown(Some(24)),
            "  n  name\n  1  app:…ule_name::draw\n333  a\\u{1b}[0m\n(no room for extra)\n"
        );
        for width in 17..60 {
            assert!(shown(Some(width)).lines().all(|line| text_width(line) <= width), "{width}");
        }
    }
}
