//! The map that `llvm-xray extract` prints: a list with one flat mapping for each sled.
//!
//! It is read event by event, so memory follows the functions, and aliases and nesting are never expanded.

use yaml_rust2::parser::{Event, Parser};

use super::{MapProblem, Symbol, SymbolMap, demangle, name_by_address};

const UNNAMED: &str = "the YAML map lacks names, so functions go by address: \
                       make it with `llvm-xray extract --symbolize`, or pass the binary";

pub(super) fn parse(text: &str) -> Result<SymbolMap, MapProblem> {
    let mut events = Events { parser: Parser::new_from_str(text.trim_start_matches('\u{feff}')), line: 1 };
    for expected in [Event::StreamStart, Event::DocumentStart] {
        if !events.next().is_ok_and(|event| event == expected) {
            return Err(MapProblem::Unrecognised);
        }
    }
    if !matches!(events.next(), Ok(Event::SequenceStart(..))) {
        return Err(MapProblem::Unrecognised);
    }
    let mut map = SymbolMap::default();
    loop {
        #[expect(clippy::wildcard_enum_match_arm, reason = "these events are YAML's")]
        match events.next()? {
            Event::MappingStart(..) => events.read_sled(&mut map)?,
            Event::SequenceEnd => break,
            _ => return Err(events.problem("expected a sled, such as `{ id: 1, function-name: main }`")),
        }
    }
    if events.next()? != Event::DocumentEnd || events.next()? != Event::StreamEnd {
        return Err(events.problem("a second map follows the first, and their ids would clash"));
    }
    Ok(map)
}

struct Events<'a> {
    parser: Parser<std::str::Chars<'a>>,
    line: usize,
}

impl Events<'_> {
    fn next(&mut self) -> Result<Event, MapProblem> {
        let (event, at) = self.parser.next_token().map_err(|error| MapProblem::Yaml {
            line: error.marker().line(),
            reason: error.info().to_owned(),
        })?;
        self.line = at.line();
        Ok(event)
    }

    fn problem(&self, reason: impl Into<String>) -> MapProblem {
        MapProblem::Yaml { line: self.line, reason: reason.into() }
    }

    /// Adds to `map` the sled whose mapping has just started.
    fn read_sled(&mut self, map: &mut SymbolMap) -> Result<(), MapProblem> {
        let (mut id, mut function, mut name) = (None, 0, String::new());
        loop {
            let key = self.next()?;
            if key == Event::MappingEnd {
                let id = id.ok_or_else(|| self.problem("the sled has no `id`"))?;
                return add_sled(map, id, function, &name).map_err(|reason| self.problem(reason));
            }
            let (Event::Scalar(key, ..), Event::Scalar(value, ..)) = (key, self.next()?) else {
                return Err(self.problem("a sled's fields must be plain values"));
            };
            match key.as_str() {
                "id" => id = Some(self.number(&key, &value)?),
                "function" => function = self.number(&key, &value)?,
                "function-name" => name = value,
                _ => {}
            }
        }
    }

    fn number<T: TryFrom<u64>>(&self, key: &str, value: &str) -> Result<T, MapProblem> {
        let number = match value.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => value.parse(),
        };
        (number.ok().and_then(|number| number.try_into().ok()))
            .ok_or_else(|| self.problem(format!("{value:?} is not a valid `{key}`")))
    }
}

fn add_sled(map: &mut SymbolMap, id: u32, function: u64, name: &str) -> Result<(), String> {
    let unnamed = name.is_empty();
    let name = if unnamed { name_by_address(function) } else { demangle(name) };
    match map.symbols.get(&id) {
        None => {
            map.warning = map.warning.or(unnamed.then_some(UNNAMED));
            map.symbols.insert(id, Symbol { name, file: None, line: None });
        }
        Some(known) if unnamed || known.name == name => {}
        Some(known) => return Err(format!("id {id} is both {:?} and {name:?}", known.name)),
    }
    Ok(())
}
