//! Gives each function id of a trace the name from its own object's map, or none.
//!
//! An id is an object number above a 24-bit function number (`MakePackedId` in compiler-rt's
//! `xray_interface_internal.h`). The program is object 0. Libraries count from 1 in the order in which their
//! constructors run, which no trace records.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use flightline_format::Mode;

use super::linked::{self, Binary, Linked};
use super::program::{MapFile, Program};
use crate::trace::{Symbol, Trace};

const FUNCTION_BITS: u32 = 24;

/// An FDR record has 28 bits for the id, so object numbers wrap at this one.
const FDR_OBJECTS: usize = 16;

/// The messages from naming the functions of a trace.
#[derive(Debug, Default)]
pub struct Remarks {
    /// Which ids got no name, and why.
    pub warnings: Vec<String>,
    /// Which files were used that were not given.
    pub notes: Vec<String>,
}

/// An object's map, or why it is not known.
type Object<'a> = Result<Cow<'a, MapFile>, String>;

/// What an id stands for.
enum Meaning<'a> {
    Named(&'a Symbol),
    /// The map of its object has no such function.
    Lacking(&'a MapFile),
    Unknown(&'a str),
}

fn split(id: u32) -> (u8, u32) {
    ((id >> FUNCTION_BITS) as u8, id & ((1 << FUNCTION_BITS) - 1))
}

impl Program {
    /// Names the functions that `trace` leaves unnamed.
    pub fn name_functions(&self, trace: &mut Trace) -> Remarks {
        // A map that lists packed ids says itself whose they are.
        trace.name_functions(|id| self.main.as_ref().filter(|_| split(id).0 > 0)?.symbols.get(id).cloned());
        let ids: Vec<u32> = trace.functions().iter().filter(|it| !it.named).map(|it| it.xray_id).collect();
        let mut objects = Objects::new(self, trace, &ids);
        if let Some(misfit) = objects.misplaced_library(&ids) {
            objects.doubt_the_order(format!(
                "the trace has ids that {misfit} lacks, so it ran with other libraries"
            ));
        }
        trace.name_functions(|id| match objects.meaning(id) {
            Meaning::Named(symbol) => Some(symbol.clone()),
            Meaning::Lacking(_) | Meaning::Unknown(_) => None,
        });
        objects.remarks(&ids)
    }

    fn numbered(&self, number: u8) -> Option<&MapFile> {
        if number == 0 {
            self.main.as_ref()
        } else {
            self.libraries.iter().find(|it| it.number == Some(number))
        }
    }

    /// `highest` is the highest object number in the trace.
    fn linked(&self, highest: u8) -> Linked {
        let doubted = |doubt: String| Linked { doubt: Some(doubt), ..Linked::default() };
        let Some(main) = &self.main else {
            return doubted("only the program tells which library that is".into());
        };
        let Some(program) = main.binary() else {
            return doubted(format!("{} does not tell which library that is", main.path.display()));
        };
        let given: Vec<Binary> = self.libraries.iter().filter_map(MapFile::binary).collect();
        let mut linked = linked::find(&program, &given);
        let is_contradicted = (1..=u8::MAX).zip(&linked.libraries).any(|(number, library)| {
            let mut numbered = self.libraries.iter().filter(|file| file.number.is_some());
            numbered.any(|file| file.path == library.path && file.number != Some(number))
                || self
                    .numbered(number)
                    .is_some_and(|file| file.binary().is_some() && file.path != library.path)
        });
        if is_contradicted {
            linked.doubt.get_or_insert("the numbers that were given are not those of the link order".into());
        } else if let Some(path) = linked.early_dlopen.as_ref()
            && usize::from(highest) > linked.libraries.len()
        {
            let doubt =
                format!("{} may have loaded a library before the linked ones had numbers", path.display());
            linked.doubt.get_or_insert(doubt);
        }
        linked
    }

    /// The map of a linked library. One that was only found must be older than the trace.
    fn map_of(&self, library: &Binary, recorded: Option<SystemTime>) -> Object<'_> {
        if let Some(given) = self.libraries.iter().find(|file| file.path == library.path) {
            return Ok(Cow::Borrowed(given));
        }
        if modified(&library.path).zip(recorded).is_none_or(|(built, recorded)| built > recorded) {
            let path = library.path.display();
            return Err(format!(
                "{path} may have been rebuilt since; if it is the one that ran, pass it with -m"
            ));
        }
        MapFile::open(None, library.path.clone()).map(Cow::Owned).map_err(|error| error.to_string())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// The objects that a trace's ids may be of.
struct Objects<'a> {
    program: &'a Program,
    by_number: BTreeMap<u8, Object<'a>>,
    /// The distance between numbers that the trace cannot tell apart.
    period: usize,
}

impl<'a> Objects<'a> {
    fn new(program: &'a Program, trace: &Trace, ids: &[u32]) -> Self {
        let is_fdr = trace.files().iter().any(|file| file.header.mode == Mode::Fdr);
        let period = if is_fdr { FDR_OBJECTS } else { usize::from(u8::MAX) + 1 };
        let in_trace: BTreeSet<u8> = ids.iter().map(|&id| split(id).0).collect();
        let linked = program.linked(in_trace.last().copied().unwrap_or(0));
        // A pipe has no time, and `None` is the least.
        let recorded =
            trace.files().iter().map(|file| modified(&file.path).filter(|_| file.path.is_file())).min();
        let exists =
            |number: u8| program.numbered(number).is_some() || usize::from(number) <= linked.libraries.len();
        let object = |number: u8| match (program.numbered(number), &linked.doubt) {
            (Some(given), _) => Ok(Cow::Borrowed(given)),
            _ if number == 0 => Err("they are the program's, and -m gave only libraries".to_owned()),
            (None, Some(doubt)) => Err(with_remedy(doubt)),
            (None, None) => match linked.libraries.get(usize::from(number) - 1) {
                Some(library) => program.map_of(library, recorded.flatten()),
                None => Err(with_remedy(
                    "the program is not linked with such a library, so it may come from dlopen",
                )),
            },
        };
        let numbers = in_trace.iter().flat_map(|&first| {
            (first..=u8::MAX).step_by(period).filter(move |&number| number == first || exists(number))
        });
        Self { program, by_number: numbers.map(|number| (number, object(number))).collect(), period }
    }

    fn is_inferred(&self, number: u8) -> bool {
        number > 0 && self.program.numbered(number).is_none()
    }

    /// A library that took its number from the link order, and that an id of the trace does not fit.
    fn misplaced_library(&self, ids: &[u32]) -> Option<String> {
        ids.iter().filter(|&&id| self.is_inferred(split(id).0)).find_map(|&id| match self.meaning(id) {
            Meaning::Lacking(file) => Some(file.path.display().to_string()),
            Meaning::Named(_) | Meaning::Unknown(_) => None,
        })
    }

    fn doubt_the_order(&mut self, doubt: String) {
        let inferred: Vec<u8> = self.by_number.keys().copied().filter(|&it| self.is_inferred(it)).collect();
        self.by_number.extend(inferred.into_iter().map(|number| (number, Err(with_remedy(&doubt)))));
    }

    fn meaning(&self, id: u32) -> Meaning<'_> {
        const WRAPPED: &str = "FDR mode gives objects 16 apart the same ids; record in basic mode";
        let (number, function) = split(id);
        let own = match &self.by_number[&number] {
            Ok(file) => file,
            Err(reason) => return Meaning::Unknown(reason),
        };
        let mut symbol = own.symbols.get(function);
        for other in (number..=u8::MAX).step_by(self.period).skip(1).filter_map(|it| self.by_number.get(&it))
        {
            match other.as_ref().map(|file| file.symbols.get(function)) {
                Ok(None) => {}
                Ok(found) if symbol.is_none() => symbol = found,
                _ => return Meaning::Unknown(WRAPPED),
            }
        }
        symbol.map_or(Meaning::Lacking(own), Meaning::Named)
    }

    fn remarks(&self, ids: &[u32]) -> Remarks {
        let (mut lacking, mut unknown) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<u32>>::new());
        for &id in ids {
            match self.meaning(id) {
                Meaning::Named(_) => {}
                Meaning::Lacking(file) => *lacking.entry(file.path.as_path()).or_default() += 1,
                Meaning::Unknown(reason) => unknown.entry(reason).or_default().push(id),
            }
        }
        let mut remarks = Remarks::default();
        for (number, file) in
            self.by_number.iter().filter_map(|(number, it)| Some((number, it.as_ref().ok()?)))
        {
            let path = file.path.display();
            remarks.warnings.extend(file.symbols.warning().map(|warning| format!("{path}: {warning}")));
            remarks.notes.extend(
                matches!(file, Cow::Owned(_)).then(|| format!("object {number} is named from {path}")),
            );
        }
        remarks.warnings.extend(lacking.into_iter().map(|(path, count)| {
            format!(
                "{} lacks {count} of the trace's {} function ids: it may be another binary, and its names wrong",
                path.display(),
                ids.len()
            )
        }));
        remarks.warnings.extend(unknown.into_iter().map(|(reason, ids)| {
            let numbers: BTreeSet<u8> = ids.iter().map(|&id| split(id).0).collect();
            let noun = if numbers.len() == 1 { "object" } else { "objects" };
            let numbers = numbers.iter().map(u8::to_string).collect::<Vec<_>>().join(", ");
            format!("functions of {noun} {numbers} keep their ids, such as #{}: {reason}", ids[0])
        }));
        remarks
    }
}

fn with_remedy(doubt: &str) -> String {
    format!("{doubt}. If you know that object N is a certain library, say so with -m N=LIBRARY")
}
