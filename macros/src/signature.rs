//! Parsing a function's head, also in the syntax of editions 2015 and 2018 that `syn` no longer reads.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Result, Signature, Token, Visibility};

use crate::item::{angle_depths, outer_attribute, parameter_list_index};
use crate::tokens::{is_lone_colon, is_punct, is_word, refill, trees};

pub(crate) fn parse(head: &[TokenTree]) -> Result<Signature> {
    let parser = |input: ParseStream<'_>| {
        input.parse::<Visibility>()?;
        input.parse::<Option<Token![default]>>()?;
        input.parse()
    };
    let as_written = parser.parse2(head.iter().cloned().collect());
    as_written.or_else(|error| parser.parse2(modernize(&with_patterns(head))).map_err(|_| error))
}

/// `head` with `_:` before each parameter that is only a type.
fn with_patterns(head: &[TokenTree]) -> Vec<TokenTree> {
    let mut head = head.to_vec();
    let Some(TokenTree::Group(list)) = parameter_list_index(&head).map(|index| &mut head[index]) else {
        return head;
    };
    let tokens = trees(list.stream());
    let (mut contents, mut rest) = (TokenStream::new(), tokens.as_slice());
    while !rest.is_empty() {
        let length = if outer_attribute(rest).is_some() {
            2
        } else {
            let outermost = || angle_depths(rest).enumerate().filter(|(_, depth)| *depth == 0);
            let comma = outermost().find(|&(index, _)| is_punct(rest.get(index), ','));
            let end = comma.map_or(rest.len(), |(index, _)| index);
            let has_pattern = outermost().any(|(index, _)| index < end && is_lone_colon(rest, index));
            if !has_pattern && !is_word(rest[..end].last(), "self") {
                contents.extend(quote!(_:));
            }
            rest.len().min(end + 1)
        };
        contents.extend(rest[..length].iter().cloned());
        rest = &rest[length..];
    }
    *list = refill(list, contents);
    head
}

/// `tokens` with `r#` before names that have since become keywords, and `dyn` before a bare `Fn(…)` object.
fn modernize(tokens: &[TokenTree]) -> TokenStream {
    let convert = |(index, token): (usize, &TokenTree)| match token {
        TokenTree::Group(group) => TokenTree::from(refill(group, modernize(&trees(group.stream())))).into(),
        TokenTree::Ident(word) if is_former_name(word, tokens, index) => {
            TokenTree::from(Ident::new_raw(&word.to_string(), word.span())).into()
        }
        TokenTree::Ident(word) if is_bare_object(word, &tokens[..index]) => quote!(dyn #word),
        other => other.clone().into(),
    };
    tokens.iter().enumerate().map(convert).collect::<TokenStream>()
}

fn is_former_name(word: &Ident, tokens: &[TokenTree], index: usize) -> bool {
    match word.to_string().as_str() {
        "await" | "try" => true,
        "async" => !["fn", "unsafe", "extern"].iter().any(|next| is_word(tokens.get(index + 1), next)),
        "dyn" => is_word(tokens[..index].last(), "fn") || is_lone_colon(tokens, index + 1),
        _ => false,
    }
}

/// A bound follows `:`, `+`, `impl`, `dyn` or `for<…>`, and a path's last word follows `::`.
fn is_bare_object(word: &Ident, before: &[TokenTree]) -> bool {
    let previous = before.last();
    ["Fn", "FnMut", "FnOnce"].iter().any(|name| word == name)
        && ![':', '+', '>'].iter().any(|&mark| is_punct(previous, mark))
        && !["impl", "dyn"].iter().any(|keyword| is_word(previous, keyword))
}
