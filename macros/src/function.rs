//! `#[traced]` on one function: checks that the options suit it, and chooses the expansion.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Result, Signature, Token, Visibility};

use crate::expand;
use crate::item::Item;
use crate::options::{Options, Origin};
use crate::parameters::{Argument, find_arguments};

pub(crate) struct Function<'a> {
    pub(crate) item: &'a Item,
    pub(crate) options: &'a Options,
    /// The visibility and the signature, as they were written.
    pub(crate) head: &'a [TokenTree],
    pub(crate) signature: Signature,
    pub(crate) body: Group,
    pub(crate) arguments: Vec<Argument>,
}

pub(crate) fn trace(item: &Item, options: &Options) -> Result<TokenStream> {
    let unchanged = || Ok(item.to_token_stream());
    let refuse = |span: Span, message: &str| match options.origin {
        Origin::Written => Err(Error::new(span, message)),
        Origin::Inherited => unchanged(),
    };
    if options.skip {
        return unchanged();
    }
    let Some((head, body)) = item.head_and_body() else {
        return refuse(
            Span::call_site(),
            "a function without a body cannot be traced: trace its implementations",
        );
    };
    let signature = parse_signature.parse2(head.iter().cloned().collect())?;
    if let Some(constness) = signature.constness {
        return refuse(constness.span, "a `const fn` cannot be traced, because it may run at compile time");
    }
    if item.has_attribute("naked") {
        return refuse(signature.ident.span(), "a naked function cannot be traced");
    }

    let is_async_trait = signature.generics.lifetimes().any(|each| each.lifetime.ident == "async_trait");
    let obstacle = caller_obstacle(&signature, is_async_trait);
    if let (Some(span), Some(obstacle), Origin::Written) = (options.caller, obstacle, options.origin) {
        return Err(Error::new(span, format!("`caller` cannot be recorded for {obstacle}")));
    }
    let arguments = find_arguments(&signature, &options.arguments)?;
    let function = Function { item, options, head, signature, body, arguments };

    Ok(if crate::OFF {
        expand::off(&function)
    } else if function.signature.asyncness.is_some() {
        expand::asynchronous(&function)
    } else if is_async_trait && let Some(expanded) = expand::boxed_future(&function) {
        expanded
    } else if options.caller.is_some() && obstacle.is_none() {
        expand::with_caller(&function)
    } else {
        expand::plain(&function)
    })
}

fn parse_signature(input: ParseStream<'_>) -> Result<Signature> {
    input.parse::<Visibility>()?;
    input.parse::<Option<Token![default]>>()?;
    input.parse()
}

/// Why the compiler would not tell this function where it was called from.
fn caller_obstacle(signature: &Signature, is_async_trait: bool) -> Option<&'static str> {
    let is_foreign = |abi: &syn::Abi| abi.name.as_ref().is_none_or(|name| name.value() != "Rust");
    if signature.asyncness.is_some() || is_async_trait {
        Some("an `async fn`")
    } else if signature.abi.as_ref().is_some_and(is_foreign) {
        Some("an `extern` function")
    } else if signature.ident == "main" && signature.inputs.is_empty() {
        Some("`main`")
    } else {
        None
    }
}
