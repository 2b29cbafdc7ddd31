//! Functions that are not asynchronous.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

use super::{enclosed, local, unless_only_read};
use crate::function::Function;
use crate::tokens::{is_punct, is_word, refill, rejoin, rewrite_first, trees};

const GUARD: &str = "__flightline_call";

/// A guard is added, and the parameters stay where they are.
///
/// Up to edition 2021, the temporaries of a body's last expression outlive its variables. So that they do not outlive
/// the guard, such a body is enclosed.
pub(crate) fn plain(function: &Function<'_>) -> TokenStream {
    let (location, guard) = (function.location(), guard(function));
    let (inner_attributes, block) = function.split_body();
    if !has_tail(&trees(block.stream())) {
        return function.with_prologue(quote!(#location #guard));
    }
    let traced = if function.other_attributes.include_macro() {
        // A macro may look for statements or for the last expression, so enclosing has to wait.
        let (private, attributes, statements) =
            (function.private(), function.item.attributes(), block.stream());
        let (head, body) =
            (rejoin(function.head), refill(&block, quote!(#inner_attributes #location #guard #statements)));
        quote!(#attributes #[#private::enclose_tail] #head #body)
    } else {
        let body = enclosed(&block);
        function.assemble(function.head, quote!(#inner_attributes #location #guard #body))
    };
    unless_only_read(function, &traced)
}

/// Encloses what follows the guard, wherever other macros have put it. An item without one stays as it is.
pub(crate) fn enclose_tail(item: TokenStream) -> TokenStream {
    let mut enclose = |block: &Group| {
        let tokens = trees(block.stream());
        let guard = tokens.iter().position(|token| is_word(Some(token), GUARD))?;
        let end = guard + tokens[guard..].iter().position(|token| is_punct(Some(token), ';'))?;
        let (before, after) = tokens.split_at(end + 1);
        let (before, after) = (rejoin(before), enclosed(&refill(block, rejoin(after))));
        (block.delimiter() == Delimiter::Brace).then(|| quote!(#before #after))
    };
    rewrite_first(&Group::new(Delimiter::None, item.clone()), &mut enclose).map_or(item, |item| item.stream())
}

/// `#[track_caller]` gives the site. It would also move the location of every panic in the body, but it does not
/// reach into a closure.
pub(crate) fn with_caller(function: &Function<'_>) -> TokenStream {
    let (private, location, guard) = (function.private(), function.location(), guard(function));
    let (inner_attributes, block) = function.split_body();
    let (head, take_parameters) = function.hand_over_parameters(None);
    let (output, body) = (function.inferred_output(), enclosed(&block));
    let body = quote! {
        #inner_attributes
        #location
        #private::call_once(move || -> #output { #take_parameters #guard #body })
    };
    let rebuilt = function.assemble(&head, body);
    unless_only_read(function, &quote!(#[track_caller] #rebuilt))
}

/// The statement that enters the call.
fn guard(function: &Function<'_>) -> TokenStream {
    let (private, probe, call) = (function.private(), function.probe(), local(GUARD));
    match function.description() {
        Some(describe) => quote!(let #call = #private::enter_with(#probe, #describe);),
        None => quote!(let #call = #probe.enter();),
    }
}

fn has_tail(statements: &[TokenTree]) -> bool {
    !statements.is_empty() && !is_punct(statements.last(), ';')
}
