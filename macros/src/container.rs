//! `#[traced]` on an `impl`, a `trait` or a `mod`.
//!
//! A container traces nothing itself: it adds a hidden attribute to each of its items, after their own. A `#[traced]`
//! on the item therefore expands first and removes the hidden one, even if it is renamed or behind `cfg_attr`. And
//! macros such as `async_trait` have done their work by the time that a function is traced, in whichever order the
//! user wrote them.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Result};

use crate::item::{Item, Kind, first_item, inner_attributes_length};
use crate::options::Options;
use crate::tokens::{is_word, refill, rejoin, trees};

pub(crate) fn trace(item: &Item, options: &Options) -> Result<TokenStream> {
    if let Some(name) = &options.name {
        return Err(Error::new(name.span(), "`name` goes on a single function"));
    }
    if let Some(argument) = options.arguments.first() {
        return Err(Error::new(argument.name.span(), "`args` goes on a single function"));
    }
    let Some((head, body)) = item.head_and_body() else {
        return Err(Error::new(Span::call_site(), "`#[traced]` needs the items in braces after it"));
    };

    let runtime = &options.runtime;
    let caller = options.caller.map(|_| quote!(caller));
    let skip = options.skip.then(|| quote!(skip));
    let inherited = quote!(#[#runtime::__private::traced_by_parent(crate = #runtime, #caller #skip)]);

    let tokens = trees(body.stream());
    let (inner_attributes, mut rest) = tokens.split_at(inner_attributes_length(&tokens));
    let mut contents = rejoin(inner_attributes);
    while !rest.is_empty() {
        let (kind, length) = first_item(rest);
        let (member, after) = rest.split_at(length);
        let parsed = Item::from_tokens(member);
        let is_traceable =
            matches!(kind, Kind::Function | Kind::Container) && parsed.head_and_body().is_some();
        contents.extend([if is_traceable { parsed.with_last_attribute(&inherited) } else { rejoin(member) }]);
        rest = after;
    }
    // Lets the module's items use the attribute without importing it. As the last glob, it yields to the user's own.
    if head.iter().any(|token| is_word(Some(token), "mod")) {
        contents.extend(quote!(use #runtime::__private::prelude::*;));
    }

    let (attributes, head, body) = (item.attributes(), rejoin(head), refill(&body, contents));
    Ok(quote!(#attributes #head #body))
}
