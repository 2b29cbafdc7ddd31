//! `#[traced]` on one function: checks that the options suit it, and chooses the expansion.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, Result, Signature};

use crate::arguments::{self, Argument};
use crate::attributes::OtherAttributes;
use crate::expand::{self, Boxed, BoxingMacro};
use crate::item::Item;
use crate::options::{Options, Origin};
use crate::{parameters, signature};

pub(crate) struct Function<'a> {
    pub(crate) item: &'a Item,
    pub(crate) options: &'a Options,
    pub(crate) other_attributes: OtherAttributes,
    /// The visibility and the signature, as they were written.
    pub(crate) head: &'a [TokenTree],
    pub(crate) signature: Signature,
    pub(crate) body: Group,
    pub(crate) boxed: Option<Boxed>,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) records_caller: bool,
}

pub(crate) fn trace(item: &Item, options: &Options) -> Result<TokenStream> {
    let unchanged = || Ok(item.to_token_stream());
    let is_inherited = options.origin == Origin::Inherited;
    let refuse =
        |span: Span, message: &str| if is_inherited { unchanged() } else { Err(Error::new(span, message)) };
    if options.skip {
        return unchanged();
    }
    let Some((head, body)) = item.head_and_body() else {
        return refuse(
            Span::call_site(),
            "a function without a body cannot be traced: trace its implementations",
        );
    };
    let signature = signature::parse(head)?;
    if let Some(constness) = signature.constness {
        return refuse(constness.span, "a `const fn` cannot be traced, because it may run at compile time");
    }
    if item.has_attribute("naked") {
        return refuse(signature.ident.span(), "a naked function cannot be traced");
    }
    let obstacle = caller_obstacle(&signature);
    if let (Some(span), Some(obstacle), false) = (options.caller, obstacle, is_inherited) {
        return Err(Error::new(span, format!("`caller` cannot be recorded for {obstacle}")));
    }

    let boxed = Boxed::find(&signature, &body, !options.arguments.is_empty());
    let mut bindings = parameters::bindings(&signature);
    bindings.extend(boxed.iter().flat_map(Boxed::bindings));
    let function = Function {
        arguments: arguments::find(&options.arguments, &bindings)?,
        other_attributes: OtherAttributes::of(item),
        records_caller: options.caller.is_some() && obstacle.is_none(),
        item,
        options,
        head,
        signature,
        body,
        boxed,
    };
    Ok(function.expand())
}

impl Function<'_> {
    fn expand(&self) -> TokenStream {
        if crate::OFF {
            expand::off(self)
        } else if let Some(boxed) = &self.boxed {
            boxed.expand(self)
        } else if self.must_go_last() {
            let (runtime, options) = (&self.options.runtime, &self.options.tokens);
            self.item.with_last_attribute(&quote! {
                #[#runtime::__private::traced_last(#options)]
                #[#runtime::__private::traced_by_parent(crate = #runtime)]
            })
        } else if self.signature.asyncness.is_some() {
            expand::asynchronous(self)
        } else if self.needs_track_caller() {
            expand::with_caller(self)
        } else {
            expand::plain(self)
        }
    }

    /// Whether the body can move only if the signature changes, which the other macros must not see. Otherwise they
    /// keep their turn, since some drop an attribute that follows them, or put it on another item.
    fn must_go_last(&self) -> bool {
        let moves_parameters = match self.signature.asyncness {
            Some(_) => !self.is_captured_by_macro(),
            None => self.needs_track_caller(),
        };
        moves_parameters
            && self.options.origin == Origin::Written
            && self.other_attributes.include_macro()
            && !parameters::can_take_bindings(&self.signature)
    }

    pub(crate) fn is_captured_by_macro(&self) -> bool {
        self.signature.asyncness.is_some() && self.other_attributes == OtherAttributes::CapturingMacro
    }

    pub(crate) fn needs_track_caller(&self) -> bool {
        self.records_caller && !self.item.has_attribute("track_caller")
    }
}

/// Why the compiler would not tell this function where it was called from.
fn caller_obstacle(signature: &Signature) -> Option<&'static str> {
    let is_foreign = |abi: &syn::Abi| abi.name.as_ref().is_none_or(|name| name.value() != "Rust");
    if signature.asyncness.is_some() || BoxingMacro::of(signature) == Some(BoxingMacro::AsyncTrait) {
        Some("an `async fn`")
    } else if signature.abi.as_ref().is_some_and(is_foreign) {
        Some("an `extern` function")
    } else if signature.ident == "main" && signature.inputs.is_empty() {
        Some("`main`")
    } else {
        None
    }
}
