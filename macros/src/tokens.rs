//! Taking token streams apart and putting them together again without changing their meaning.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};
use syn::{Expr, Type};

pub(crate) fn is_punct(token: Option<&TokenTree>, character: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == character)
}

pub(crate) fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(ident)) if ident == word)
}

pub(crate) fn as_group(token: Option<&TokenTree>, delimiter: Delimiter) -> Option<&Group> {
    match token {
        Some(TokenTree::Group(group)) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// The braces that `token` is, also when they came through a `macro_rules` fragment such as `$body:block`.
pub(crate) fn as_braces(token: &TokenTree) -> Option<Group> {
    match as_group(Some(token), Delimiter::None) {
        Some(fragment) => match trees(fragment.stream()).as_slice() {
            [only] => as_braces(only),
            _ => None,
        },
        None => as_group(Some(token), Delimiter::Brace).cloned(),
    }
}

pub(crate) fn trees(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

/// `group` with other contents. It keeps its span, which decides the edition of a block and whether lints see it.
pub(crate) fn refill(group: &Group, contents: TokenStream) -> Group {
    let mut refilled = Group::new(group.delimiter(), contents);
    refilled.set_span(group.span());
    refilled
}

/// `group` with new contents for the first group, itself or one inside it, that `rewrite` gives some for.
pub(crate) fn rewrite_first(
    group: &Group,
    rewrite: &mut impl FnMut(&Group) -> Option<TokenStream>,
) -> Option<Group> {
    let contents = rewrite(group).or_else(|| {
        let mut tokens = trees(group.stream());
        let (index, rewritten) = tokens.iter().enumerate().find_map(|(index, token)| match token {
            TokenTree::Group(inner) => Some((index, rewrite_first(inner, rewrite)?)),
            _ => None,
        })?;
        tokens[index] = rewritten.into();
        Some(rejoin(&tokens))
    })?;
    Some(refill(group, contents))
}

/// Whether the token at `index` is a `:`, and not half of a `::`.
pub(crate) fn is_lone_colon(tokens: &[TokenTree], index: usize) -> bool {
    let begins_path_separator = |index: usize| {
        matches!(&tokens[index..], [TokenTree::Punct(first), second, ..]
            if first.as_char() == ':' && first.spacing() == Spacing::Joint && is_punct(Some(second), ':'))
    };
    is_punct(tokens.get(index), ':') && !(index.saturating_sub(1)..=index).any(begins_path_separator)
}

/// A span that errors show at `place`, but that is ours for hygiene and lints.
pub(crate) fn generated_at(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// Makes a stream of tokens that were taken out of one.
///
/// The compiler ignores the invisible delimiters of a `macro_rules` fragment once a procedural macro has handled
/// them, which would turn `$sum * 2` into `1 + 1 * 2`. Such fragments get parentheses. Those inside a group that we
/// pass on unopened need none.
pub(crate) fn rejoin(tokens: &[TokenTree]) -> TokenStream {
    let protect = |token: &TokenTree| match as_group(Some(token), Delimiter::None) {
        Some(fragment) if binds_loosely(fragment.stream()) => {
            let mut parenthesized = Group::new(Delimiter::Parenthesis, fragment.stream());
            parenthesized.set_span(generated_at(fragment.span()));
            parenthesized.into()
        }
        _ => token.clone(),
    };
    tokens.iter().map(protect).collect()
}

fn binds_loosely(fragment: TokenStream) -> bool {
    match syn::parse2(fragment.clone()) {
        Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Closure(_) | Expr::Range(_)) => true,
        Ok(Expr::RawAddr(_) | Expr::Reference(_) | Expr::Struct(_) | Expr::Unary(_)) => true,
        Ok(Expr::Group(inner)) => binds_loosely(quote::ToTokens::into_token_stream(inner.expr)),
        Ok(_) => false,
        Err(_) => matches!(syn::parse2(fragment), Ok(Type::TraitObject(object)) if object.bounds.len() > 1),
    }
}
