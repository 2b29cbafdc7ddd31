//! Attribute macros for `beside_macros.rs`, which do what other people's do.

extern crate proc_macro;

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

fn is_parameter_list(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis)
}

fn refilled(token: &TokenTree, change: impl FnOnce(&mut Vec<TokenTree>)) -> TokenTree {
    let TokenTree::Group(group) = token else { panic!("not a group: {token}") };
    let mut contents = group.stream().into_iter().collect();
    change(&mut contents);
    let mut refilled = Group::new(group.delimiter(), contents.into_iter().collect());
    refilled.set_span(group.span());
    refilled.into()
}

/// Declares a constant of the given name with the parameters as it sees them, and removes their `#[helper]`s.
#[proc_macro_attribute]
pub fn parameters_as(constant: TokenStream, item: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = item.into_iter().collect();
    let list = tokens.iter_mut().find(|token| is_parameter_list(token)).unwrap();
    let seen = list.to_string().replace(char::is_whitespace, "");
    *list = refilled(list, |contents| {
        while let Some(index) = contents.iter().position(|token| token.to_string() == "[helper]") {
            contents.drain(index - 1..=index);
        }
    });
    let declaration: TokenStream = format!("const {constant}: &str = {seen:?};").parse().unwrap();
    declaration.into_iter().chain(tokens).collect()
}

/// Adds one to the last expression of the body, which must be a literal.
#[proc_macro_attribute]
pub fn increment_tail(_options: TokenStream, item: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = item.into_iter().collect();
    let body = tokens.last_mut().unwrap();
    *body = refilled(body, |contents| {
        assert!(matches!(contents.last(), Some(TokenTree::Literal(_))));
        contents.extend("+ 1".parse::<TokenStream>().unwrap());
    });
    tokens.into_iter().collect()
}

/// Loses the attributes after it.
#[proc_macro_attribute]
pub fn forgetful(_options: TokenStream, item: TokenStream) -> TokenStream {
    item.into_iter().skip_while(|token| !matches!(token, TokenTree::Ident(_))).collect()
}

/// Changes nothing.
#[proc_macro_attribute]
pub fn idle(_options: TokenStream, item: TokenStream) -> TokenStream {
    item
}
