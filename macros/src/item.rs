//! Finds where items begin and end, and what kind they are, without parsing what is inside them.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};

use crate::tokens::{as_braces, as_group, is_punct, is_word, rejoin, trees};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Function,
    /// An `impl`, a `trait` or a `mod`.
    Container,
    /// Any other item.
    Declaration,
    /// A statement, or a macro call that could expand to anything.
    Unknown,
}

pub(crate) struct Item {
    /// The brackets of each outer attribute, after its `#`.
    attributes: Vec<(TokenTree, Group)>,
    /// All that follows the attributes.
    tokens: Vec<TokenTree>,
}

impl Item {
    pub(crate) fn new(stream: TokenStream) -> Self {
        Self::from_tokens(&trees(stream))
    }

    pub(crate) fn from_tokens(mut tokens: &[TokenTree]) -> Self {
        let mut attributes = Vec::new();
        while let Some(brackets) = outer_attribute(tokens) {
            attributes.push((tokens[0].clone(), brackets.clone()));
            tokens = &tokens[2..];
        }
        if let [only] = tokens
            && let Some(fragment) = as_group(Some(only), Delimiter::None)
        {
            let mut inner = Self::new(fragment.stream());
            inner.attributes.splice(..0, attributes);
            return inner;
        }
        Self { attributes, tokens: tokens.to_vec() }
    }

    pub(crate) fn kind(&self) -> Kind {
        classify(&self.tokens).0
    }

    /// The tokens between the attributes and the braces, and the braces, if the item ends with some.
    pub(crate) fn head_and_body(&self) -> Option<(&[TokenTree], Group)> {
        let (last, head) = self.tokens.split_last()?;
        Some((head, as_braces(last)?))
    }

    pub(crate) fn attributes(&self) -> TokenStream {
        self.attributes.iter().map(|(pound, brackets)| quote!(#pound #brackets)).collect()
    }

    pub(crate) fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|(_, brackets)| attribute_options(brackets.stream(), name).is_some())
    }

    /// The path of each attribute, or `None` for one that does not parse.
    pub(crate) fn attribute_paths(&self) -> impl Iterator<Item = Option<syn::Path>> {
        let path = |brackets: &Group| Some(syn::parse2::<syn::Meta>(brackets.stream()).ok()?.path().clone());
        self.attributes.iter().map(move |(_, brackets)| path(brackets))
    }

    /// Removes the attribute whose path ends in `name`, and gives its options.
    pub(crate) fn take_attribute(&mut self, name: &str) -> Option<TokenStream> {
        let (index, options) = self.attributes.iter().enumerate().find_map(|(index, (_, brackets))| {
            attribute_options(brackets.stream(), name).map(|options| (index, options))
        })?;
        self.attributes.remove(index);
        Some(options)
    }

    /// The item with one more attribute, which expands after those it has.
    pub(crate) fn with_last_attribute(&self, attribute: &TokenStream) -> TokenStream {
        [self.attributes(), attribute.clone(), rejoin(&self.tokens)].into_iter().collect()
    }
}

impl ToTokens for Item {
    fn to_tokens(&self, stream: &mut TokenStream) {
        stream.extend([self.attributes(), rejoin(&self.tokens)]);
    }
}

pub(crate) fn outer_attribute(tokens: &[TokenTree]) -> Option<&Group> {
    as_group(tokens.get(1), Delimiter::Bracket).filter(|_| is_punct(tokens.first(), '#'))
}

/// The options of an attribute, if its path ends in `name`.
fn attribute_options(attribute: TokenStream, name: &str) -> Option<TokenStream> {
    match syn::parse2(attribute).ok()? {
        syn::Meta::List(list) if list.path.is_ident("unsafe") => attribute_options(list.tokens, name),
        meta if meta.path().segments.last()?.ident != name => None,
        syn::Meta::List(list) => Some(list.tokens),
        syn::Meta::Path(_) | syn::Meta::NameValue(_) => Some(TokenStream::new()),
    }
}

/// How many of `tokens` are the inner attributes that they begin with.
pub(crate) fn inner_attributes_length(tokens: &[TokenTree]) -> usize {
    let is_attribute = |part: &&[TokenTree]| is_punct(part.first(), '#') && is_punct(part.get(1), '!');
    3 * tokens.chunks_exact(3).take_while(is_attribute).count()
}

/// The kind of the item that `tokens` begin with, and how many of them belong to it.
pub(crate) fn first_item(tokens: &[TokenTree]) -> (Kind, usize) {
    let mut start = 0;
    while outer_attribute(&tokens[start..]).is_some() {
        start += 2;
    }
    let rest = &tokens[start..];
    if let Some(fragment) = as_group(rest.first(), Delimiter::None).map(|group| trees(group.stream()))
        && (is_punct(fragment.last(), ';') || fragment.last().and_then(as_braces).is_some())
    {
        return (first_item(&fragment).0, start + 1);
    }

    let (kind, ending) = classify(rest);
    let ends_item = |&(index, angle_depth): &(usize, usize)| {
        // The braces of a macro in a signature, as in `-> ty! { … }`, follow a name and a `!`.
        let is_macro = matches!(&rest[..index], [.., TokenTree::Ident(_), bang] if is_punct(Some(bang), '!'));
        let braces_would_end = match ending {
            Ending::Semicolon => false,
            Ending::Braces => angle_depth == 0 && !is_macro,
            Ending::Macro => true,
        };
        is_punct(rest.get(index), ';') || (braces_would_end && as_braces(&rest[index]).is_some())
    };
    let end = angle_depths(rest).enumerate().find(ends_item);
    (kind, end.map_or(tokens.len(), |(index, _)| start + index + 1))
}

/// Which token of a function's `head` is its parameter list.
pub(crate) fn parameter_list_index(head: &[TokenTree]) -> Option<usize> {
    let mut tokens = head.iter().zip(angle_depths(head)).enumerate();
    tokens.find(|(_, (token, _))| is_word(Some(token), "fn"));
    tokens
        .find(|(_, (token, depth))| *depth == 0 && as_group(Some(token), Delimiter::Parenthesis).is_some())
        .map(|(index, _)| index)
}

/// For each token of a signature, how many `<` are open after it.
pub(crate) fn angle_depths(tokens: &[TokenTree]) -> impl Iterator<Item = usize> {
    (0..tokens.len()).scan(0_usize, |depth, index| {
        if is_punct(tokens.get(index), '<') {
            *depth += 1;
        } else if is_punct(tokens.get(index), '>') && !is_punct(tokens[..index].last(), '-') {
            *depth = depth.saturating_sub(1);
        }
        Some(*depth)
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Semicolon,
    /// Braces, or a semicolon if that comes first.
    Braces,
    /// The same, and the braces may be those of a macro call.
    Macro,
}

/// Looks past visibility and qualifiers for the word that says what an item is.
fn classify(tokens: &[TokenTree]) -> (Kind, Ending) {
    let mut previous = String::new();
    for (index, token) in tokens.iter().enumerate() {
        let next = tokens.get(index + 1);
        let word = match token {
            TokenTree::Ident(ident) => ident.to_string(),
            // `$vis`, and the rest of `pub(crate)` and `extern "C"`.
            TokenTree::Group(group) if group.delimiter() == Delimiter::None && previous != "const" => {
                continue;
            }
            TokenTree::Group(_) if previous == "pub" => continue,
            TokenTree::Literal(_) if previous == "extern" => continue,
            TokenTree::Group(_) if previous == "extern" => return (Kind::Declaration, Ending::Braces),
            _ => break,
        };
        match word.as_str() {
            "fn" => return (Kind::Function, Ending::Braces),
            "impl" | "trait" | "mod" => return (Kind::Container, Ending::Braces),
            "struct" | "enum" => return (Kind::Declaration, Ending::Braces),
            "use" | "static" | "type" => return (Kind::Declaration, Ending::Semicolon),
            _ if previous == "const" && is_punct(next, ':') => return (Kind::Declaration, Ending::Semicolon),
            "crate" if previous == "extern" => return (Kind::Declaration, Ending::Semicolon),
            "union" if matches!(next, Some(TokenTree::Ident(_))) && !is_word(next, "as") => {
                return (Kind::Declaration, Ending::Braces);
            }
            "macro_rules" | "thread_local" if is_punct(next, '!') => {
                return (Kind::Declaration, Ending::Macro);
            }
            "pub" | "default" | "const" | "async" | "unsafe" | "safe" | "extern" | "auto" => previous = word,
            _ => break,
        }
    }
    (Kind::Unknown, Ending::Macro)
}
