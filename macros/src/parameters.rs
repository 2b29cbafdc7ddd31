//! A function's parameters: finding those that `args` names, and handing all of them to a body that has moved into
//! a closure or an `async` block.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Error, FnArg, Ident, Pat, PatIdent, PatType, Result, Signature, Type};

use crate::tokens::{generated_at, is_punct, is_word, refill};

/// A binding that `args` names.
pub(crate) struct Argument {
    /// As it stands in the parameter, since only that has the right hygiene.
    pub(crate) binding: Ident,
    /// Where `args` names it.
    pub(crate) span: Span,
    /// The `cfg` attributes of its parameter.
    pub(crate) conditions: TokenStream,
    position: usize,
}

pub(crate) fn find_arguments(signature: &Signature, names: &[Ident]) -> Result<Vec<Argument>> {
    let find = |name: &Ident| {
        typed(signature).find_map(|(position, parameter)| {
            let mut search = BindingSearch { name: name.unraw(), found: None };
            search.visit_pat_mut(&mut parameter.pat.clone());
            let conditions = conditions(&parameter.attrs);
            search.found.map(|binding| Argument { binding, span: name.span(), conditions, position })
        })
    };
    let missing =
        |name: &Ident| Error::new(name.span(), format!("`{name}` is not an argument of this function"));
    names.iter().map(|name| find(name).ok_or_else(|| missing(name))).collect()
}

struct BindingSearch {
    name: Ident,
    found: Option<Ident>,
}

impl VisitMut for BindingSearch {
    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        if pattern.ident.unraw() == self.name {
            self.found = Some(pattern.ident.clone());
        }
        visit_mut::visit_pat_ident_mut(self, pattern);
    }
}

fn typed(signature: &Signature) -> impl Iterator<Item = (usize, &PatType)> {
    signature.inputs.iter().enumerate().filter_map(|(position, input)| match input {
        FnArg::Typed(parameter) => Some((position, parameter)),
        FnArg::Receiver(_) => None,
    })
}

fn conditions(attributes: &[Attribute]) -> TokenStream {
    attributes.iter().filter(|each| each.path().is_ident("cfg")).map(ToTokens::to_token_stream).collect()
}

/// The name of a parameter that is a plain binding.
fn plain_name(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) => Some(ident),
        _ => None,
    }
}

/// What the signature calls a parameter on its way to the body. Documentation still shows the user's name.
fn carrier(position: usize, parameter: &PatType) -> Ident {
    let mut name =
        plain_name(&parameter.pat).cloned().unwrap_or_else(|| format_ident!("__argument{position}"));
    name.set_span(generated_at(name.span()));
    name
}

/// The parameter list of a function whose body begins with [`rebind`].
pub(crate) fn carriers(signature: &Signature) -> TokenStream {
    let receiver = signature.receiver().into_iter();
    let others = typed(signature).map(|(position, parameter)| {
        let (conditions, name) = (conditions(&parameter.attrs), carrier(position, parameter));
        let PatType { colon_token, ty, .. } = parameter;
        quote!(#conditions #name #colon_token #ty)
    });
    quote!(#(#receiver,)* #(#others),*)
}

/// Statements that move every parameter into a `move` closure or block, and bind the user's patterns there.
///
/// They keep a function's drop order: last parameter first, and its bindings before what its pattern left behind.
/// `self` cannot be bound again, but as the only capture that is left it is dropped last, as it should be.
pub(crate) fn rebind(signature: &Signature) -> TokenStream {
    let mut statements = capture_receiver(signature);
    for (position, parameter) in typed(signature) {
        let (PatType { attrs, pat, .. }, name) = (parameter, carrier(position, parameter));
        if plain_name(pat).is_none() {
            let conditions = conditions(attrs);
            statements.extend(quote!(#conditions let mut #name = #name;));
        }
        statements.extend(quote!(#(#attrs)* let #pat = #name;));
    }
    statements
}

fn capture_receiver(signature: &Signature) -> TokenStream {
    let receiver = signature.receiver().map(|receiver| receiver.self_token).into_iter();
    quote!(#(let _ = &#receiver;)*)
}

/// Statements that make a `move` closure capture all the [`carriers`], and so drop them, first to last.
pub(crate) fn capture_carriers(signature: &Signature) -> TokenStream {
    capture(signature, |position, parameter| Some(carrier(position, parameter)))
}

/// The same for the parameters under their own names, but for references: capturing one that the body does not use
/// could cost the future an auto trait.
pub(crate) fn capture_owned(signature: &Signature) -> TokenStream {
    capture(signature, |_, parameter| {
        plain_name(&parameter.pat).filter(|_| !matches!(*parameter.ty, Type::Reference(_))).cloned()
    })
}

fn capture(signature: &Signature, name: impl Fn(usize, &PatType) -> Option<Ident>) -> TokenStream {
    let mut statements = capture_receiver(signature);
    for (position, parameter) in typed(signature) {
        let conditions = conditions(&parameter.attrs);
        statements.extend(name(position, parameter).map(|name| quote!(#conditions let _ = &#name;)));
    }
    statements
}

/// An expression that borrows `argument` from its carrier, before [`rebind`] has run.
pub(crate) fn preview(signature: &Signature, argument: &Argument) -> TokenStream {
    let FnArg::Typed(parameter) = &signature.inputs[argument.position] else {
        unreachable!("`args` cannot name `self`");
    };
    let name = carrier(argument.position, parameter);
    let pattern = by_reference(parameter.pat.to_token_stream());
    let binding = by_reference(argument.binding.to_token_stream());
    quote!(match &#name { #pattern => #binding })
}

/// A pattern that matches a reference to what `pattern` matches, with bindings that no lint reports as unused.
fn by_reference(pattern: TokenStream) -> TokenStream {
    let is_mode = |token: &TokenTree| {
        is_punct(Some(token), '&') || is_word(Some(token), "ref") || is_word(Some(token), "mut")
    };
    let convert = |token: TokenTree| match token {
        TokenTree::Group(group) => refill(&group, by_reference(group.stream())).into(),
        TokenTree::Ident(mut name) if name != "$crate" => {
            name.set_span(generated_at(name.span()));
            name.into()
        }
        other => other,
    };
    pattern.into_iter().filter(|token| !is_mode(token)).map(convert).collect()
}
