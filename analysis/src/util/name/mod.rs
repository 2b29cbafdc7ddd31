//! What a function's name says: its crate, the generic that it is an instance of, and its telling part.
//!
//! Names are Rust's, in either mangling, C++'s or C's, or any text that a program chose, and may be cut off. All that
//! is here takes any text, in linear time.

mod distinct;
mod pieces;
mod shorten;
#[cfg(test)]
mod tests;

pub use self::distinct::shorten_apart;
pub(crate) use self::pieces::is_in_word;
use self::pieces::{Kind, MAX_NESTING, Piece, from_path, pieces, type_and_trait, word_length};
pub(crate) use self::shorten::without_inner_paths;
pub use self::shorten::{cut_end, few_names, in_message, shorten_line, shorten_name, text_width};

/// Stands for generic arguments in which the name was cut off, so that what followed them is not known.
pub(crate) const CUT_ARGUMENTS: &str = "<…";

/// The crate of a Rust function, the outermost namespace or class of a C++ one, or the module of `libm.so+0x12`.
///
/// A method belongs to the crate of its type. If that is the standard library or the type has no path, as a slice has
/// none, it belongs to the crate of its trait, where such an impl has to be written.
pub(crate) fn crate_of(name: &str) -> Option<&str> {
    let module = name.rsplit_once("+0x").filter(|(module, offset)| {
        !module.is_empty() && !offset.is_empty() && offset.bytes().all(|digit| digit.is_ascii_hexdigit())
    });
    module.map(|(module, _)| module).or_else(|| crate_of_path(name, 0))
}

fn crate_of_path(path: &str, nesting: u32) -> Option<&str> {
    let pieces = pieces(path);
    let (first, rest) = from_path(&pieces).split_first()?;
    if first.kind == Kind::Owner && nesting < MAX_NESTING && (first.is_cut || !rest.is_empty()) {
        let (own, implemented) = type_and_trait(first);
        let crates = [Some(own), implemented].map(|path| crate_of_path(path?, nesting + 1));
        let outside_std = crates.into_iter().flatten().find(|it| !["core", "alloc", "std"].contains(it));
        return outside_std.or(crates[0]).or(crates[1]).or(Some("core"));
    }
    let mut rest = rest.iter().filter(|piece| piece.kind != Kind::Arguments);
    let has_more = rest.next()?.kind == Kind::Colons && rest.next().is_some();
    (has_more && word_length(first.text) == first.text.len()).then_some(first.text)
}

/// The name that all instances of one generic share.
///
/// A C++ template also loses its return type and parameters, which differ between its instances.
pub(crate) fn generic_of(name: &str) -> String {
    let pieces = pieces(name);
    let (path, mut generic) = (from_path(&pieces), String::with_capacity(name.len()));
    let has = |kind| path.iter().any(|piece| piece.kind == kind);
    match (has(Kind::Arguments), has(Kind::Parameters)) {
        (true, true) => write_path(&mut generic, path),
        (true, false) => write_without_arguments(&mut generic, path, 0),
        (false, _) => write_without_arguments(&mut generic, &pieces, 0),
    }
    generic
}

/// `name` without generic arguments, which `#[traced]` writes as `_`, a symbol as `T` and DWARF as the type.
/// `<Type>::method` becomes `Type::method`; `<Type as Trait>::method` keeps its brackets.
pub(crate) fn without_arguments(name: &str) -> String {
    let mut plain = String::with_capacity(name.len());
    write_without_arguments(&mut plain, &pieces(name), 0);
    plain
}

fn write_without_arguments(out: &mut String, name: &[Piece<'_>], nesting: u32) {
    for (at, piece) in name.iter().enumerate() {
        match piece.kind {
            Kind::Arguments => leave_out_arguments(out, piece),
            Kind::Owner if nesting < MAX_NESTING => {
                let inner = pieces(piece.inner());
                let is_path = |it: &Piece<'_>| matches!(it.kind, Kind::Text | Kind::Colons | Kind::Arguments);
                let is_bare =
                    at + 1 < name.len() && piece.inner().starts_with(is_in_word) && inner.iter().all(is_path);
                out.extend((!is_bare).then_some('<'));
                write_without_arguments(out, &inner, nesting + 1);
                out.extend((!is_bare && !piece.is_cut).then_some('>'));
            }
            // The elements of a slice, an array or a tuple are its generic arguments.
            Kind::Bracketed | Kind::Parameters if nesting > 0 && !piece.inner().is_empty() => {
                let is_array = || pieces(piece.inner()).iter().any(|it| it.text.ends_with(';'));
                out.push_str(match piece.text.as_bytes()[0] {
                    b'(' => "(_)",
                    _ if is_array() => "[_; _]",
                    _ => "[_]",
                });
            }
            Kind::Text | Kind::Colons | Kind::Space | Kind::Parameters | Kind::Owner | Kind::Bracketed => {
                out.push_str(piece.text);
            }
        }
    }
}

fn leave_out_arguments(out: &mut String, arguments: &Piece<'_>) {
    // The colons of `f::<T>` and the space of `operator<< <T>` go with them.
    out.truncate(out.strip_suffix("::").or(out.strip_suffix(' ')).unwrap_or(out).len());
    out.extend(arguments.is_cut.then_some(CUT_ARGUMENTS));
}

/// Writes the names in `path`, without lists and without the qualifiers that follow parameters.
fn write_path(out: &mut String, path: &[Piece<'_>]) {
    let mut is_past_parameters = false;
    for piece in path {
        is_past_parameters =
            piece.kind == Kind::Parameters || is_past_parameters && piece.kind != Kind::Colons;
        let lambda = piece.text.strip_prefix("{lambda(").and_then(|rest| rest.rsplit_once(')'));
        match lambda {
            _ if is_past_parameters => {}
            _ if piece.kind == Kind::Arguments => leave_out_arguments(out, piece),
            Some((_, number)) => out.extend(["{lambda", number]),
            None => out.push_str(piece.text),
        }
    }
}

/// The path that a user would type: `a::Type::f` for `<a::Type<T> as b::Trait>::f::<U>` and for `int a::Type::f(int)`.
pub(crate) fn type_path(name: &str) -> String {
    typed_path(name, false, 0)
}

/// As [`type_path`], but `b::Trait::f` for a method of a trait.
pub(crate) fn trait_path(name: &str) -> String {
    typed_path(name, true, 0)
}

fn typed_path(name: &str, by_trait: bool, nesting: u32) -> String {
    let pieces = pieces(name);
    let (mut typed, mut path) = (String::new(), from_path(&pieces));
    if let [owner @ Piece { kind: Kind::Owner, .. }, rest @ ..] = path
        && !rest.is_empty()
        && nesting < MAX_NESTING
    {
        let (own, implemented) = type_and_trait(owner);
        (typed, path) =
            (typed_path(implemented.filter(|_| by_trait).unwrap_or(own), false, nesting + 1), rest);
    }
    write_path(&mut typed, path);
    typed.truncate(typed.strip_suffix(CUT_ARGUMENTS).unwrap_or(&typed).len());
    typed
}
