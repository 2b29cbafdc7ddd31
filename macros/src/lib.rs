//! The `#[traced]` attribute. Use it through the `flightline` crate.
//!
//! Items are handled as tokens, and only signatures are parsed. So the user's code reaches the compiler as it was
//! written: half-typed or newer syntax gets the compiler's own errors, and no span is lost.

#![forbid(unsafe_code)]

mod arguments;
mod attributes;
mod container;
mod expand;
mod function;
mod item;
mod options;
mod parameters;
mod signature;
mod tokens;

use proc_macro::TokenStream;
use proc_macro2::Span;
use quote::ToTokens;

use crate::item::{Item, Kind};
use crate::options::{Options, Origin};
use crate::tokens::is_word;

/// Whether the runtime has been compiled away. Options are still checked, so that both builds accept the same code.
const OFF: bool = cfg!(feature = "off");

/// Records each call of a function, or of every function in an `impl`, a `trait` or an inline `mod`.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "…"` | The name to show, in place of the function's full path. |
/// | `args(a, n = b.len())` | Also records up to 16 arguments or expressions: numbers, `bool`, `char`, strings, paths, and an `Option` of those. An expression is evaluated only while recording. |
/// | `caller` | Also records the file and line of each call. Not for `async` or `extern` functions. |
/// | `skip` | Leaves this item out of a traced `impl`, `trait` or `mod`. |
/// | `crate = path` | The path of the `flightline` crate, if it is renamed or re-exported. |
///
/// An attribute on an inner item replaces the outer one. A `const fn` cannot be traced: it is an error on its own,
/// and is left out of an `impl` or a `mod`. Each poll of an `async fn` is recorded on the thread that ran it.
///
/// With `caller`, the function becomes `#[track_caller]`, but panics in its body keep their own location. Two cases
/// in traits differ. On a default method, Rust passes `#[track_caller]` on to the methods that override it, whose
/// panics then name their caller. And in the implementation of a method that the trait declares `#[track_caller]`,
/// repeat that attribute, or its panics stop naming their caller.
#[proc_macro_attribute]
pub fn traced(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(options, item, Origin::Written)
}

/// What a traced `impl`, `trait` or `mod` puts on each of its items.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn traced_by_parent(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(options, item, Origin::Inherited)
}

/// What `#[traced]` becomes when it lets a function's other macros go first.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn traced_last(options: TokenStream, item: TokenStream) -> TokenStream {
    apply(options, item, Origin::Postponed)
}

/// Finishes a plain function once its other macros have seen the body as it was written.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn enclose_tail(_options: TokenStream, item: TokenStream) -> TokenStream {
    expand::enclose_tail(item.into()).into()
}

fn apply(options: TokenStream, item: TokenStream, origin: Origin) -> TokenStream {
    let mut item = Item::new(item.into());
    let inherited = item.take_attribute("traced_by_parent");
    let expanded =
        Options::parse(options.into(), inherited, origin).and_then(|options| expand(&item, &options));
    // The item stays beside an error, so that its users do not fail as well.
    expanded.unwrap_or_else(|error| [report(error), item.to_token_stream()].into_iter().collect()).into()
}

/// A call of `compile_error!` by its bare name, since edition 2015 does not find `::core`.
fn report(error: syn::Error) -> proc_macro2::TokenStream {
    let call = |error: syn::Error| {
        error.into_compile_error().into_iter().skip_while(|token| !is_word(Some(token), "compile_error"))
    };
    error.into_iter().flat_map(call).collect()
}

fn expand(item: &Item, options: &Options) -> syn::Result<proc_macro2::TokenStream> {
    if item.has_attribute("traced") {
        return Ok(item.to_token_stream());
    }
    match item.kind() {
        Kind::Function => function::trace(item, options),
        Kind::Container => container::trace(item, options),
        Kind::Declaration | Kind::Unknown => Err(syn::Error::new(
            Span::call_site(),
            "`#[traced]` goes on a `fn`, an `impl`, a `trait` or an inline `mod`",
        )),
    }
}
