//! What `async_trait` and `async_recursion` make of an `async fn`: a body that is `Box::pin(async move { … })`.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Attribute, Pat, Signature};

use super::future::{awaiting, entered_without_reordering, first_entry, traced_future};
use super::unless_only_read;
use crate::function::Function;
use crate::item::outer_attribute;
use crate::parameters::{Binding, Destructuring};
use crate::tokens::{as_group, is_punct, is_word, refill, rejoin, rewrite_first, trees};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BoxingMacro {
    AsyncTrait,
    AsyncRecursion,
}

impl BoxingMacro {
    /// The one that wrote `signature`. `async_recursion` may leave no sign but how it spells the return type.
    pub(crate) fn of(signature: &Signature) -> Option<Self> {
        let output = signature.output.to_token_stream().to_string().replace(char::is_whitespace, "");
        if signature.generics.lifetimes().any(|each| each.lifetime.ident == "async_trait") {
            Some(Self::AsyncTrait)
        } else {
            output
                .starts_with("->::core::pin::Pin<Box<dyn::core::future::Future<")
                .then_some(Self::AsyncRecursion)
        }
    }
}

/// The `async` block that is to be traced.
pub(crate) struct Boxed {
    /// The statements that it begins with, if `args` needs them: `async_trait` moves patterns from the signature there.
    declarations: Vec<TokenTree>,
}

impl Boxed {
    pub(crate) fn find(signature: &Signature, body: &Group, has_arguments: bool) -> Option<Self> {
        let boxing_macro = BoxingMacro::of(signature).filter(|_| signature.asyncness.is_none())?;
        let tokens = trees(body.stream());
        let (last, callee) = tokens.split_last()?;
        let argument = trees(as_group(Some(last), Delimiter::Parenthesis)?.stream());
        if !is_word(callee.last(), "pin") || async_block(&argument).is_none() {
            return None;
        }
        let mut declarations = Vec::new();
        if boxing_macro == BoxingMacro::AsyncTrait && has_arguments {
            // Another macro may have put the block inside one of its own.
            rewrite_block(body, |_, block| {
                declarations = pattern_declarations(block)?;
                Some(TokenStream::new())
            });
        }
        Some(Self { declarations })
    }

    /// Those of the patterns that are no longer in the signature.
    pub(crate) fn bindings(&self) -> Vec<Binding> {
        let parse = |statement: &[TokenTree]| {
            let keyword = statement.iter().rposition(|token| is_word(Some(token), "let"))?;
            let mut start = keyword;
            while start >= 2 && outer_attribute(&statement[start - 2..]).is_some() {
                start -= 2;
            }
            let attributes = Attribute::parse_outer.parse2(rejoin(&statement[start..keyword])).ok()?;
            let pattern =
                Pat::parse_single.parse2(rejoin(&statement[keyword + 1..statement.len() - 3])).ok()?;
            Some(Destructuring::of(&attributes, &pattern).bindings)
        };
        statements(&self.declarations)
            .filter(|each| binds_pattern(each))
            .filter_map(parse)
            .flatten()
            .collect()
    }

    pub(crate) fn expand(&self, function: &Function<'_>) -> TokenStream {
        let enter = first_entry(function).map(|enter| self.in_scope(function, enter));
        let body = self.rewrite(function, |keywords, declarations, rest| {
            let statements = match &enter {
                Some(_) => entered_without_reordering(function, enter.clone(), rest),
                None => rest.stream(),
            };
            let recorded = function.recorded();
            let block = refill(rest, quote!(#declarations #recorded #statements));
            let body = quote!(#keywords #block);
            if function.other_attributes.include_macro() {
                // The next macro knows such a function by the same shape as we do.
                let statements = awaiting(function, &body);
                quote!(#keywords { #statements })
            } else {
                traced_future(function, &body)
            }
        });
        let (track_caller, location) =
            (function.needs_track_caller().then(|| quote!(#[track_caller])), function.location());
        let traced = function.assemble(function.head, quote!(#location #body));
        unless_only_read(function, &quote!(#track_caller #traced))
    }

    /// The function with `statements` where all of its parameters are bound.
    pub(super) fn with_statements(&self, function: &Function<'_>, statements: TokenStream) -> TokenStream {
        if self.declarations.is_empty() {
            return function.with_prologue(statements);
        }
        let statements = self.in_scope(function, statements);
        let body = self.rewrite(function, |keywords, declarations, rest| {
            let after = rest.stream();
            let block = refill(rest, quote!(#declarations #statements #after));
            quote!(#keywords #block)
        });
        function.assemble(function.head, body)
    }

    /// The function's body with the block replaced. `replace` gets `async move`, the declarations and the rest.
    fn rewrite(
        &self,
        function: &Function<'_>,
        replace: impl Fn(&TokenStream, &TokenStream, &Group) -> TokenStream,
    ) -> TokenStream {
        let body = rewrite_block(&function.body, |keywords, block| {
            let rest = match self.declarations.len() {
                0 => block.clone(),
                length => {
                    pattern_declarations(block)?;
                    refill(block, rejoin(&trees(block.stream())[length..]))
                }
            };
            Some(replace(keywords, &rejoin(&self.declarations), &rest))
        });
        body.expect("`find` has seen the block").stream()
    }

    /// `code` as it must be written after the declarations, which rename `self`.
    fn in_scope(&self, function: &Function<'_>, code: TokenStream) -> TokenStream {
        match function.signature.receiver().filter(|_| !self.declarations.is_empty()) {
            Some(receiver) => rename_self(code, &Ident::new("__self", receiver.self_token.span)),
            None => code,
        }
    }
}

/// The keywords and the braces of the `async` block that `tokens` begin with.
fn async_block(tokens: &[TokenTree]) -> Option<(&[TokenTree], &Group)> {
    let length = 1 + usize::from(is_word(tokens.get(1), "move"));
    let block =
        as_group(tokens.get(length), Delimiter::Brace).filter(|_| is_word(tokens.first(), "async"))?;
    Some((&tokens[..length], block))
}

/// `body` with the first `async` block replaced that `replace` gives something for.
fn rewrite_block(
    body: &Group,
    mut replace: impl FnMut(&TokenStream, &Group) -> Option<TokenStream>,
) -> Option<Group> {
    rewrite_first(body, &mut |group| {
        let tokens = trees(group.stream());
        (0..tokens.len()).find_map(|start| {
            let (keywords, block) = async_block(&tokens[start..])?;
            let replacement = replace(&rejoin(keywords), block)?;
            let (before, after) = (rejoin(&tokens[..start]), rejoin(&tokens[start + keywords.len() + 1..]));
            Some(quote!(#before #replacement #after))
        })
    })
}

fn statements(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    tokens.split_inclusive(|token| is_punct(Some(token), ';'))
}

/// The statements with which `async_trait` binds the parameters in `block`, if one of them has a pattern.
fn pattern_declarations(block: &Group) -> Option<Vec<TokenTree>> {
    let tokens = trees(block.stream());
    let binds_name = |statement: &[TokenTree]| matches!(statement, [.., equals, TokenTree::Ident(_), _] if is_punct(Some(equals), '='));
    let declarations: Vec<_> =
        statements(&tokens).take_while(|each| binds_name(each) || binds_pattern(each)).collect();
    declarations.iter().any(|each| binds_pattern(each)).then(|| declarations.concat())
}

/// Whether `statement` is `let pattern = { …; __arg1 };`.
fn binds_pattern(statement: &[TokenTree]) -> bool {
    let [.., equals, TokenTree::Group(value), _] = statement else { return false };
    let is_parameter =
        |last: TokenTree| matches!(last, TokenTree::Ident(name) if name.to_string().starts_with("__arg"));
    is_punct(Some(equals), '=') && value.stream().into_iter().last().is_some_and(is_parameter)
}

fn rename_self(code: TokenStream, name: &Ident) -> TokenStream {
    let tokens = trees(code);
    let rename = |(index, token): (usize, &TokenTree)| match token {
        TokenTree::Group(group) => refill(group, rename_self(group.stream(), name)).into(),
        TokenTree::Ident(word) if word == "self" && !is_punct(tokens.get(index + 1), ':') => {
            name.clone().into()
        }
        other => other.clone(),
    };
    tokens.iter().enumerate().map(rename).collect()
}
