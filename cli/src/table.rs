//! Tables that fit the terminal.

mod labels;
mod note;

use std::io::{self, Write};

use console::{Style, Term};
use flightline_analysis::FunctionId;
use flightline_analysis::name::{cut_end, shorten_apart, shorten_line, shorten_name, text_width};
use flightline_analysis::text::printable;

use self::labels::Labels;
use self::note::MARKS;
pub(crate) use self::note::{INCLUDES_PARTIAL, Note};

const GAP: &str = "  ";

/// Optional columns are left out before text is cut to less than this.
const ROOMY_TEXT: usize = 36;
const SHORTEST_TEXT: usize = 12;

/// A table on a terminal has no more rows, unless the user asks for them: its first would scroll out of sight.
const TERMINAL_ROWS: usize = 100;

/// How many rows of a table go to standard output if the user has not said.
pub(crate) fn usual_rows() -> usize {
    if console::user_attended() { TERMINAL_ROWS } else { usize::MAX }
}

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

    /// Lines of three parts each, of which the name in the middle gives way first. Different names stay different.
    pub(crate) fn fit_names(self, lines: &[[String; 3]]) -> Vec<String> {
        let names: Vec<_> = lines.iter().map(|[_, name, _]| printable(name)).collect();
        let room = |[before, _, after]: &[String; 3]| {
            let around = text_width(before) + text_width(after);
            self.width.unwrap_or(usize::MAX).saturating_sub(around).max(SHORTEST_TEXT)
        };
        let names =
            shorten_apart(&Vec::from_iter(names.iter().map(|name| &**name).zip(lines.iter().map(room))));
        let line = |([before, _, after], name): (&[String; 3], String)| {
            let line = format!("{before}{name}{}", printable(after));
            let line = line.trim_end();
            self.width
                .filter(|&width| text_width(line) > width)
                .map_or(line.to_owned(), |it| cut_end(line, it))
        };
        lines.iter().zip(names).map(line).collect()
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Number,
    Text,
    Name,
    /// A [`Note`] in words. The column after it has the same with marks, and only one of the two is shown.
    Note,
    Marks,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    title: &'static str,
    content: Content,
    /// On a narrow screen the columns with the highest number are left out first. Those with 0 always stay.
    drop_rank: u8,
}

impl Column {
    /// Aligned to the right, and never cut. It must hold none of users' text.
    pub(crate) fn number(title: &'static str) -> Self {
        Self { title, content: Content::Number, drop_rank: 0 }
    }

    /// Aligned to the left, and shortened if it must be. It may hold users' text.
    pub(crate) fn text(title: &'static str) -> Self {
        Self { title, content: Content::Text, drop_rank: 0 }
    }

    /// As [`Self::text`], for the names of functions. Different ones never look alike.
    pub(crate) fn name(title: &'static str) -> Self {
        Self { title, content: Content::Name, drop_rank: 0 }
    }

    pub(crate) fn optional(self, drop_rank: u8) -> Self {
        Self { drop_rank, ..self }
    }

    /// Has it stay on any screen if its title is `title`.
    pub(crate) fn kept_if(self, title: &str) -> Self {
        if self.title == title { self.optional(0) } else { self }
    }
}

/// What a row is about, beside its cells.
#[derive(Debug, Default)]
pub(crate) struct Subject<'a> {
    /// Tells functions of one name apart.
    pub(crate) function: Option<FunctionId>,
    /// Stands before the name, and is never cut.
    pub(crate) indent: &'a str,
    pub(crate) note: Note<'a>,
}

/// Cells are kept in one string, because a tree can have millions.
#[derive(Debug)]
pub(crate) struct Table {
    columns: Vec<Column>,
    /// Of the widest cell in each column. A column without content is left out.
    widths: Vec<usize>,
    text: String,
    /// The length of each cell in bytes, and on the screen. A name's cell has only its indent, and its label's index.
    cells: Vec<(u32, u32)>,
    labels: Labels,
    /// Which of the [`MARKS`] any row has.
    marks: [bool; 2],
}

impl Table {
    /// The notes of the rows come after these `columns`.
    pub(crate) fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let notes = [Content::Note, Content::Marks].map(|content| Column { content, ..Column::text("note") });
        let columns: Vec<Column> = columns.into_iter().chain(notes).collect();
        let (widths, labels) = (vec![0; columns.len()], Labels::default());
        Self { widths, columns, text: String::new(), cells: Vec::new(), labels, marks: [false; 2] }
    }

    /// Adds a row with one cell for each column.
    pub(crate) fn row<const N: usize>(&mut self, cells: [&str; N]) {
        self.row_about(&Subject::default(), cells);
    }

    pub(crate) fn row_about<const N: usize>(&mut self, subject: &Subject<'_>, cells: [&str; N]) {
        let &Subject { function, indent, ref note } = subject;
        let notes = if note.is_empty() { Default::default() } else { [note.in_words(), note.with_marks()] };
        assert_eq!(N + notes.len(), self.columns.len());
        self.marks = [0, 1].map(|mark| self.marks[mark] || note.marks()[mark]);
        for (at, cell) in cells.into_iter().chain(notes.iter().map(String::as_str)).enumerate() {
            let (text, width, label) = match self.columns[at].content {
                Content::Number | Content::Text | Content::Note | Content::Marks if cell.is_empty() => {
                    self.cells.push((0, 0));
                    continue;
                }
                // Its characters, less their further bytes.
                Content::Number => {
                    (cell.into(), cell.bytes().filter(|&byte| byte as i8 >= -0x40).count(), None)
                }
                Content::Name => {
                    let (label, width) = self.labels.add(cell, function, at, indent.len());
                    (indent.into(), indent.len() + width, Some(label))
                }
                Content::Text | Content::Note | Content::Marks => {
                    let text = printable(cell);
                    let width = text_width(&text);
                    (text, width, None)
                }
            };
            self.widths[at] = width.max(self.widths[at]);
            self.text.push_str(&text);
            self.cells.push((text.len() as u32, label.unwrap_or(width) as u32));
        }
    }

    /// The width of each column on the screen, with 0 for those that are left out.
    fn fit(&self, screen: Screen) -> Vec<usize> {
        let in_words = self.fit_without(screen, Content::Marks);
        let is_cut = in_words.iter().zip(&self.widths).any(|(&shown, &natural)| 0 < shown && shown < natural);
        if is_cut { self.fit_without(screen, Content::Note) } else { in_words }
    }

    fn fit_without(&self, screen: Screen, unused: Content) -> Vec<usize> {
        let natural = |(column, &width): (&Column, &usize)| {
            if width == 0 || column.content == unused { 0 } else { width.max(column.title.len()) }
        };
        let mut widths: Vec<usize> = self.columns.iter().zip(&self.widths).map(natural).collect();
        let Some(room) = screen.width else { return widths };
        let limited = |column: &Column, width: usize, [names, other_text]: [usize; 2]| match column.content {
            Content::Number => width,
            Content::Name => width.min(names),
            Content::Text | Content::Note | Content::Marks => width.min(other_text),
        };
        let total = |widths: &[usize], limits: [usize; 2]| {
            let shown = self.columns.iter().zip(widths).filter(|(_, width)| **width > 0);
            let widths = shown.map(|(column, &width)| limited(column, width, limits) + GAP.len());
            widths.sum::<usize>().saturating_sub(GAP.len())
        };
        // The names of generic functions need a good half of any screen.
        while total(&widths, [ROOMY_TEXT.max(room / 5 * 3), ROOMY_TEXT]) > room {
            let optional = (0..widths.len()).filter(|&at| widths[at] > 0 && self.columns[at].drop_rank > 0);
            let Some(at) = optional.max_by_key(|&at| self.columns[at].drop_rank) else { break };
            widths[at] = 0;
        }
        let limit = (SHORTEST_TEXT..=room.min(4096)).rfind(|&limit| total(&widths, [limit; 2]) <= room);
        for (column, width) in self.columns.iter().zip(&mut widths) {
            *width = limited(column, *width, [limit.unwrap_or(SHORTEST_TEXT); 2]);
        }
        widths
    }

    /// Writes the titles and the rows, or nothing if there are no rows.
    pub(crate) fn write(&self, out: &mut dyn Write, screen: Screen) -> io::Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let (widths, mut line) = (self.fit(screen), String::new());
        let titles = self.columns.iter().map(|column| (["", column.title], column.title.len()));
        self.lay_out(&mut line, &widths, titles);
        writeln!(out, "{}", screen.bold().apply_to(&line))?;
        let (mut rest, labels) = (&*self.text, self.labels.fit(&widths, SHORTEST_TEXT));
        for row in self.cells.chunks(self.columns.len()) {
            let cells = row.iter().zip(&self.columns).map(|(&(length, width_or_label), column)| {
                let cell;
                (cell, rest) = rest.split_at(length as usize);
                if column.content != Content::Name {
                    return (["", cell], width_or_label as usize);
                }
                let (name, width) = &labels[width_or_label as usize];
                ([cell, name], cell.len() + width)
            });
            self.lay_out(&mut line, &widths, cells);
            line.push('\n');
            out.write_all(line.as_bytes())?;
        }
        let has_marks = widths.last().is_some_and(|&width| width > 0);
        let marks = MARKS.iter().zip(self.marks).filter(|&(_, is_used)| has_marks && is_used);
        let marks: Vec<_> = marks.map(|((mark, meaning), _)| format!("{mark} {meaning}")).collect();
        let is_left_out =
            |&at: &usize| widths[at] == 0 && self.widths[at] > 0 && self.columns[at].drop_rank > 0;
        let titles: Vec<_> = (0..widths.len()).filter(is_left_out).map(|at| self.columns[at].title).collect();
        for (lead, list) in [("", marks.join("; ")), ("no room for ", titles.join(", "))] {
            if !list.is_empty() {
                writeln!(out, "{}", screen.wrap(&format!("({lead}{list})")))?;
            }
        }
        Ok(())
    }

    /// Each cell is its indent and its text, with the width of both.
    fn lay_out<'a>(
        &self,
        line: &mut String,
        widths: &[usize],
        cells: impl Iterator<Item = ([&'a str; 2], usize)>,
    ) {
        line.clear();
        // Spaces are written only once text follows, so that no line ends in them.
        let mut pending = 0;
        for ((([indent, cell], natural), column), &width) in
            cells.zip(&self.columns).zip(widths).filter(|(_, width)| **width > 0)
        {
            let cut = match column.content {
                Content::Text if natural > width => Some(shorten_name(cell, width)),
                Content::Note | Content::Marks if natural > width => Some(cut_end(cell, width)),
                Content::Number | Content::Name | Content::Text | Content::Note | Content::Marks => None,
            };
            let cell = cut.as_deref().unwrap_or(cell);
            let padding = width.saturating_sub(cut.as_deref().map_or(natural, text_width));
            let (before, after) = if column.content == Content::Number { (padding, 0) } else { (0, padding) };
            pending += before;
            if !cell.is_empty() {
                line.extend([spaces(std::mem::take(&mut pending)), indent, cell]);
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
            Column::name("name"),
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
    fn a_narrow_screen_loses_optional_columns_and_the_start_of_names() {
        assert_eq!(
            shown(Some(24)),
            "  n  name\n  1  …_module_name::draw\n333  a\\u{1b}[0m\n(no room for extra)\n"
        );
        for width in 17..60 {
            assert!(shown(Some(width)).lines().all(|line| text_width(line) <= width), "{width}");
        }
    }
}
