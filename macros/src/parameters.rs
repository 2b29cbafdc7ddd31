//! A function's parameters: what they bind, and handing them to a body that has moved into a closure or an `async`
//! block, so that they are dropped as before: last parameter first, and its bindings before what its pattern left
//! behind. `self` cannot be bound again, but as the only capture that is left it is dropped last, as it should be.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FieldPat, FnArg, Ident, Pat, PatIdent, PatType, Signature, Token, Type};

use crate::tokens::{generated_at, is_punct, is_word, refill};

/// A variable that a pattern declares.
pub(crate) struct Binding {
    pub(crate) name: Ident,
    /// The `cfg` attributes around it.
    pub(crate) conditions: TokenStream,
    mutability: Option<Token![mut]>,
}

/// What a parameter's pattern does with its value.
#[derive(Default)]
pub(crate) struct Destructuring {
    pub(crate) bindings: Vec<Binding>,
    /// Whether a part of the value may stay in the parameter, without a name.
    leaves_rest: bool,
    /// Those around the part that is being visited.
    conditions: TokenStream,
}

impl Destructuring {
    pub(crate) fn of(attributes: &[Attribute], pattern: &Pat) -> Self {
        let mut destructuring = Self { conditions: conditions(attributes), ..Self::default() };
        destructuring.visit_pat_mut(&mut pattern.clone());
        destructuring
    }
}

impl VisitMut for Destructuring {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        match pattern {
            Pat::Ident(PatIdent { ident, by_ref, mutability, .. }) => {
                let (conditions, mutability) =
                    (self.conditions.clone(), mutability.filter(|_| by_ref.is_none()));
                self.bindings.push(Binding { name: ident.clone(), conditions, mutability });
                self.leaves_rest |= by_ref.is_some();
            }
            // Each alternative binds the same names.
            Pat::Or(alternatives) => {
                self.leaves_rest = true;
                return self.visit_pat_mut(&mut alternatives.cases[0]);
            }
            Pat::Struct(fields) => self.leaves_rest |= fields.rest.is_some(),
            Pat::Paren(_) | Pat::Reference(_) | Pat::Slice(_) | Pat::Tuple(_) | Pat::TupleStruct(_) => {}
            _ => self.leaves_rest = true,
        }
        visit_mut::visit_pat_mut(self, pattern);
    }

    fn visit_field_pat_mut(&mut self, field: &mut FieldPat) {
        let outer = self.conditions.clone();
        self.conditions.extend(conditions(&field.attrs));
        self.visit_pat_mut(&mut field.pat);
        self.conditions = outer;
    }
}

pub(crate) fn bindings(signature: &Signature) -> Vec<Binding> {
    typed(signature).flat_map(|(_, each)| Destructuring::of(&each.attrs, &each.pat).bindings).collect()
}

fn typed(signature: &Signature) -> impl Iterator<Item = (usize, &PatType)> {
    signature.inputs.iter().enumerate().filter_map(|(position, input)| match input {
        FnArg::Typed(parameter) => Some((position, parameter)),
        FnArg::Receiver(_) => None,
    })
}

fn attributes_named(attributes: &[Attribute], names: &[&str]) -> TokenStream {
    let is_named = |attribute: &&Attribute| names.iter().any(|name| attribute.path().is_ident(name));
    attributes.iter().filter(is_named).map(ToTokens::to_token_stream).collect()
}

fn conditions(attributes: &[Attribute]) -> TokenStream {
    attributes_named(attributes, &["cfg"])
}

fn lint_levels(attributes: &[Attribute]) -> TokenStream {
    attributes_named(attributes, &["allow", "warn", "deny", "forbid"])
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

/// The parameter list of a function whose body begins with [`take_carriers`].
pub(crate) fn carriers(signature: &Signature) -> TokenStream {
    let receiver = signature.receiver().into_iter();
    let others = typed(signature).map(|(position, parameter)| {
        let (conditions, name) = (conditions(&parameter.attrs), carrier(position, parameter));
        let PatType { colon_token, ty, .. } = parameter;
        quote!(#conditions #name #colon_token #ty)
    });
    quote!(#(#receiver,)* #(#others),*)
}

/// Statements that make a `move` block capture the [`carriers`] in the order in which an unpolled future drops them,
/// and then run `statement` with a reference in each of the `wanted` bindings.
pub(crate) fn preview_carriers(
    signature: &Signature,
    wanted: &[&Ident],
    statement: &TokenStream,
) -> TokenStream {
    let (mut captures, mut previews) = (capture_receiver(signature), TokenStream::new());
    for (position, parameter) in typed(signature) {
        let (conditions, levels) = (conditions(&parameter.attrs), lint_levels(&parameter.attrs));
        let name = carrier(position, parameter);
        captures.extend(quote!(#conditions let _ = &#name;));
        let bindings = Destructuring::of(&parameter.attrs, &parameter.pat).bindings;
        if bindings.iter().any(|binding| wanted.contains(&&binding.name)) {
            let pattern = by_reference(parameter.pat.to_token_stream(), wanted);
            previews.extend(quote!(#conditions #levels let #pattern = &#name;));
        }
    }
    quote!(#captures { #previews #statement })
}

/// A pattern that matches a reference to what `pattern` matches. No lint sees the bindings that are not `wanted`.
fn by_reference(pattern: TokenStream, wanted: &[&Ident]) -> TokenStream {
    let is_mode = |token: &TokenTree| {
        is_punct(Some(token), '&') || is_word(Some(token), "ref") || is_word(Some(token), "mut")
    };
    let convert = |token: TokenTree| match token {
        TokenTree::Group(group) => refill(&group, by_reference(group.stream(), wanted)).into(),
        TokenTree::Ident(mut name) if name != "$crate" && !wanted.contains(&&name) => {
            name.set_span(generated_at(name.span()));
            name.into()
        }
        other => other,
    };
    pattern.into_iter().filter(|token| !is_mode(token)).map(convert).collect()
}

/// Statements that move all the [`carriers`] into a `move` closure or block, and bind the user's patterns there.
pub(crate) fn take_carriers(signature: &Signature) -> TokenStream {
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

/// The same where the signature stays as it was written: statements that capture what its patterns have bound, run
/// `statement`, and bind it again.
pub(crate) fn take_bindings(signature: &Signature, statement: Option<TokenStream>) -> TokenStream {
    let (mut captures, mut statements) = (capture_receiver(signature), TokenStream::new());
    for (_, PatType { attrs, pat, .. }) in typed(signature) {
        let levels = lint_levels(attrs);
        for Binding { name, conditions, mutability } in Destructuring::of(attrs, pat).bindings {
            // Lints are to judge only the new variable, so the old one's `mut` gets a use.
            captures.extend(quote!(#conditions let _ = &#mutability #name;));
            statements.extend(quote!(#conditions #levels let #mutability #name = #name;));
        }
    }
    quote!(#captures #statement #statements)
}

pub(crate) fn are_plain_names(signature: &Signature) -> bool {
    typed(signature).all(|(_, parameter)| plain_name(&parameter.pat).is_some())
}

/// Whether [`take_bindings`] changes nothing. What a pattern leaves behind cannot move, and would outlive the
/// parameters before it. And a lint that a parameter expects would fire on the new variable.
pub(crate) fn can_take_bindings(signature: &Signature) -> bool {
    let is_owned = |ty: &Type| !matches!(ty, Type::Reference(_));
    let mut follows_owned = signature.receiver().is_some_and(|receiver| is_owned(&receiver.ty));
    typed(signature).all(|(_, PatType { attrs, pat, ty, .. })| {
        let is_reordered = follows_owned && is_owned(ty) && Destructuring::of(attrs, pat).leaves_rest;
        follows_owned |= is_owned(ty);
        !is_reordered && attributes_named(attrs, &["expect", "cfg_attr"]).is_empty()
    })
}

fn capture_receiver(signature: &Signature) -> TokenStream {
    let receiver = signature.receiver().map(|receiver| receiver.self_token).into_iter();
    quote!(#(let _ = &#receiver;)*)
}
