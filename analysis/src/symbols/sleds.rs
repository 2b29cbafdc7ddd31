//! The names of a binary that has sleds, by function id.

use std::path::Path;

use flightline_symbols::{lines, sleds};
use object::Object;
use rustc_hash::FxHashMap;

use super::elf;
use super::linkage::Linkage;
use super::{MapProblem, Symbol, SymbolMap, debug_file, demangle, name_by_address};

/// With the `path` that the bytes came from, a separate debug file is found too.
pub(super) fn parse(bytes: &[u8], path: Option<&Path>) -> Result<SymbolMap, MapProblem> {
    let binary = object::File::parse(bytes)?;
    let mut map = SymbolMap { linkage: Linkage::of(&binary), ..SymbolMap::default() };
    let addresses = match sleds::function_addresses(&binary).map_err(MapProblem::from) {
        // What it needs still bears on the numbers of other libraries.
        Err(MapProblem::NotInstrumented) if map.linkage.as_ref().is_some_and(|it| it.is_library) => {
            return Ok(map);
        }
        addresses => addresses?,
    };
    let separate = path.and_then(|path| debug_file::read(path, &binary));
    let file = separate.as_deref().map(object::File::parse).transpose()?.unwrap_or(binary);
    let mut names = FxHashMap::default();
    for symbol in elf::function_symbols(&file) {
        names.insert(symbol.address, symbol.name);
    }
    let locations = lines::locate(&file, &addresses);

    for (id, address) in (1..).zip(addresses) {
        let name = names.get(&address).map(|name| demangle(name)).unwrap_or_else(|| {
            if file.symbol_table().is_none() {
                map.warning =
                    Some("the binary is stripped, so functions go by address: pass an unstripped one");
            }
            name_by_address(address)
        });
        let (file, line) = locations.get(&address).cloned().unzip();
        map.symbols.insert(id, Symbol { name, file, line });
    }
    Ok(map)
}
