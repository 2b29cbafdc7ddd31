//! The code that a traced function becomes.
//!
//! It names nothing outside the runtime's hidden module, and has neither `unsafe` nor `allow`, which a crate may forbid.

mod boxed;
mod future;
mod plain;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, ReturnType, Type, parse_quote};

pub(crate) use self::boxed::{Boxed, BoxingMacro};
pub(crate) use self::future::asynchronous;
pub(crate) use self::plain::{enclose_tail, plain, with_caller};
use crate::arguments::Argument;
use crate::function::Function;
use crate::item::{Kind, first_item, inner_attributes_length, parameter_list_index};
use crate::parameters;
use crate::tokens::{as_group, is_word, refill, rejoin, trees};

const LOCATION: &str = "__flightline_location";

/// The function without tracing.
pub(crate) fn off(function: &Function<'_>) -> TokenStream {
    let mentions: TokenStream = function.arguments.iter().map(Argument::mention).collect();
    match &function.boxed {
        _ if mentions.is_empty() => function.item.to_token_stream(),
        Some(boxed) => boxed.with_statements(function, mentions),
        None if function.is_captured_by_macro() && function.named_bindings().is_none() => {
            let (inner_attributes, block) = function.split_body();
            let statements = future::entered_without_reordering(function, Some(mentions), &block);
            function.assemble(function.head, quote!(#inner_attributes #statements))
        }
        None => function.with_prologue(mentions),
    }
}

/// `traced`, but for rustdoc and Clippy. They run nothing, and should judge a function as it was written.
fn unless_only_read(function: &Function<'_>, traced: &TokenStream) -> TokenStream {
    let written = off(function);
    // The copy that stays must have no `cfg` of its own, or rustdoc would not run its examples.
    quote! {
        #[cfg_attr(not(any(doc, clippy)), cfg(any()))] #written
        #[cfg_attr(any(doc, clippy), cfg(any()))] #traced
    }
}

/// `block` as an expression that drops the temporaries of its last expression, which then go before the variables
/// around it. Our braces do that, since they are of edition 2024. A `match` arm would too, but it hides a return type
/// of `impl Fn(…)` from a closure inside it.
fn enclosed(block: &Group) -> TokenStream {
    // With a statement in them, the user's braces are not reported as needless.
    let statements = block.stream();
    let block = refill(block, quote!(let () = (); #statements));
    quote_spanned!(Span::mixed_site()=> { #block })
}

fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `tokens` as if the user had written them at `span`, which is then what `line!()` reports.
fn written_at(span: Span, tokens: TokenStream) -> TokenStream {
    let moved = |mut token: TokenTree| {
        if !is_word(Some(&token), "$crate") {
            token.set_span(span);
        }
        token
    };
    tokens.into_iter().map(moved).collect()
}

impl Function<'_> {
    fn private(&self) -> TokenStream {
        let runtime = &self.options.runtime;
        quote!(#runtime::__private)
    }

    /// An expression for this function's `&'static Probe`.
    fn probe(&self) -> TokenStream {
        let (private, name) = (self.private(), &self.options.name);
        let exported = self.symbol_in(self.item.attributes()).map(|symbol| {
            let digits: String = symbol.bytes().map(|byte| format!("{byte:02X}")).collect();
            let marker = format_ident!("__FLIGHTLINE_EXPORTED_{digits}_");
            quote!(exported as #marker)
        });
        written_at(self.signature.ident.span(), quote!(#private::probe!(#exported #name)))
    }

    /// The symbol that `attributes` choose for the function. It has no path by which its sleds could be kept off.
    fn symbol_in(&self, attributes: TokenStream) -> Option<String> {
        let tokens = trees(attributes);
        tokens.iter().enumerate().find_map(|(at, token)| match token {
            TokenTree::Group(group) => self.symbol_in(group.stream()),
            _ if is_word(Some(token), "no_mangle") => Some(self.signature.ident.unraw().to_string()),
            _ if is_word(Some(token), "export_name") => {
                Some(syn::parse2::<syn::LitStr>(tokens.get(at + 2)?.to_token_stream()).ok()?.value())
            }
            _ => None,
        })
    }

    /// The first statement of a closure or an `async` block of ours, which keeps its sleds off.
    fn recorded(&self) -> TokenStream {
        let private = self.private();
        quote!(#private::recorded!();)
    }

    fn has_details(&self) -> bool {
        self.records_caller || !self.arguments.is_empty()
    }

    /// What `args` names, unless it has an expression.
    fn named_bindings(&self) -> Option<Vec<&Ident>> {
        self.arguments.iter().map(Argument::binding).collect()
    }

    /// The statement that asks where the call came from, if that is recorded.
    fn location(&self) -> Option<TokenStream> {
        let (private, location) = (self.private(), local(LOCATION));
        self.records_caller.then(|| quote!(let #location = #private::Location::caller();))
    }

    /// A closure that records an entry with its site and arguments, if there are any.
    fn description(&self) -> Option<TokenStream> {
        let (private, entry, location) = (self.private(), local("__flightline_entry"), local(LOCATION));
        let caller = if self.records_caller {
            // Where the compiler takes the definition to start depends on which of its tokens a macro wrote.
            let starts = [self.first_span(), self.signature.fn_token.span]
                .map(|span| written_at(span, quote!(#private::position!())));
            quote!(#private::known_site(#location, &[#(#starts),*]))
        } else {
            quote!(#private::None)
        };
        let arguments = self.arguments.iter().map(|argument| argument.name_and_value(&private));
        let recorded = self.recorded();
        self.has_details().then(|| quote!(|#entry| { #recorded #entry.record(#caller, [#(#arguments),*]) }))
    }

    fn first_span(&self) -> Span {
        fn first(tokens: &[TokenTree]) -> Option<Span> {
            tokens.iter().find_map(|token| match as_group(Some(token), Delimiter::None) {
                Some(fragment) => first(&trees(fragment.stream())),
                None => Some(token.span()),
            })
        }
        first(self.head).unwrap_or(self.signature.fn_token.span)
    }

    fn output(&self) -> Type {
        let ReturnType::Type(_, declared) = &self.signature.output else { return parse_quote!(()) };
        let mut output = (**declared).clone();
        while let Type::Group(fragment) = output {
            output = *fragment.elem;
        }
        output
    }

    /// The return type as it can be written inside the body, with `_` for each `impl Trait`.
    fn inferred_output(&self) -> Type {
        struct InferOpaque;
        impl VisitMut for InferOpaque {
            fn visit_type_mut(&mut self, ty: &mut Type) {
                match ty {
                    Type::ImplTrait(_) => *ty = parse_quote!(_),
                    _ => visit_mut::visit_type_mut(self, ty),
                }
            }
        }
        let mut output = self.output();
        InferOpaque.visit_type_mut(&mut output);
        output
    }

    /// The body's inner attributes, and the body without them.
    fn split_body(&self) -> (TokenStream, Group) {
        let tokens = trees(self.body.stream());
        match tokens.split_at(inner_attributes_length(&tokens)) {
            ([], _) => (TokenStream::new(), self.body.clone()),
            (attributes, statements) => (rejoin(attributes), refill(&self.body, rejoin(statements))),
        }
    }

    /// The function with `prologue` as its first statements. Items that open the body stay ahead of it, or Clippy
    /// would find them after a statement.
    fn with_prologue(&self, prologue: TokenStream) -> TokenStream {
        let tokens = trees(self.body.stream());
        let mut start = inner_attributes_length(&tokens);
        while let (Kind::Function | Kind::Container | Kind::Declaration, length) =
            first_item(&tokens[start..])
        {
            start += length;
        }
        let (before, after) = match tokens.split_at(start) {
            ([], _) => (TokenStream::new(), self.body.stream()),
            (before, after) => (rejoin(before), rejoin(after)),
        };
        self.assemble(self.head, quote!(#before #prologue #after))
    }

    /// For a body that moves into a closure or a block: the function's head, and the statements that the body then
    /// begins with, among them `enter`.
    ///
    /// A variable that was ever borrowed takes room in a future. So where it can, `enter` reads the captures instead.
    fn hand_over_parameters(&self, enter: Option<TokenStream>) -> (Vec<TokenTree>, TokenStream) {
        let (signature, mut head) = (&self.signature, self.head.to_vec());
        let bindings = self.named_bindings();
        let keeps_names = bindings.is_none() && parameters::are_plain_names(signature);
        if (keeps_names || self.other_attributes.include_macro()) && parameters::can_take_bindings(signature)
        {
            return (head, parameters::take_bindings(signature, enter));
        }
        let mut carriers = Group::new(Delimiter::Parenthesis, parameters::carriers(signature));
        carriers.set_span(signature.paren_token.span.join());
        head[parameter_list_index(self.head).expect("the signature has parsed")] = carriers.into();
        let take = parameters::take_carriers(signature);
        match (enter, bindings) {
            (Some(enter), Some(bindings)) => {
                let preview = parameters::preview_carriers(signature, &bindings, &enter);
                (head, quote!(#preview #take))
            }
            (enter, _) => (head, quote!(#take #enter)),
        }
    }

    fn assemble(&self, head: &[TokenTree], body: TokenStream) -> TokenStream {
        let (attributes, head, body) = (self.item.attributes(), rejoin(head), refill(&self.body, body));
        quote!(#attributes #head #body)
    }
}
