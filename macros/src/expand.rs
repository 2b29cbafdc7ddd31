//! The code that a traced function becomes.
//!
//! It names nothing outside the runtime's hidden module, and has neither `unsafe` nor `allow`, which a crate may forbid.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, ReturnType, Type, parse_quote};

use crate::function::Function;
use crate::item::{Kind, first_item, inner_attributes_length, parameter_list_index};
use crate::parameters::{self, Argument};
use crate::tokens::{as_group, generated_at, is_word, refill, rejoin, trees};

/// Only a guard is added, so the body and its parameters stay where they are.
pub(crate) fn plain(function: &Function<'_>) -> TokenStream {
    function.with_prologue(function.guard(None))
}

/// An argument that is there only to be recorded must not become an unused variable.
pub(crate) fn off(function: &Function<'_>) -> TokenStream {
    let mentions: TokenStream = (function.arguments.iter())
        .filter(|argument| !argument.binding.to_string().starts_with('_'))
        .map(|Argument { binding, conditions, .. }| quote!(#conditions let _ = &#binding;))
        .collect();
    if mentions.is_empty() { function.item.to_token_stream() } else { function.with_prologue(mentions) }
}

/// `#[track_caller]` gives the site. It would also move the location of every panic in the body, but it does not
/// reach into a closure.
pub(crate) fn with_caller(function: &Function<'_>) -> TokenStream {
    let private = function.private();
    let location = local("__flightline_location");
    let prologue = quote!(let #location = #private::Location::caller(););
    let guard = function.guard(Some(&location));
    if function.item.has_attribute("track_caller") {
        return function.with_prologue(quote!(#prologue #guard));
    }

    let (inner_attributes, body) = function.detached_body();
    let (rebind, output) = (parameters::rebind(&function.signature), function.inferred_output());
    let body = quote! {
        #inner_attributes
        #prologue
        #private::call_once(move || -> #output { #rebind #guard #body })
    };
    let rebuilt = function.assemble(&function.head_with_carriers(), body);
    unless_only_read(function, &quote!(#[track_caller] #rebuilt))
}

/// The body becomes an `async` block, inside a future that sees every poll.
///
/// An `async fn` that awaited this future would double the nesting of types, and fifteen traced functions that await
/// each other would pass the compiler's recursion limit. So the function returns the future instead, unless another
/// attribute may need to find an `async fn`.
pub(crate) fn asynchronous(function: &Function<'_>) -> TokenStream {
    let (private, signature) = (function.private(), &function.signature);
    let (inner_attributes, body) = function.detached_body();
    let rebind = parameters::rebind(signature);
    let references: Vec<_> =
        function.arguments.iter().map(|each| parameters::preview(signature, each)).collect();

    // The first `return` fixes a block's type, so that coercions and type errors happen in the user's code.
    let value = local("__flightline_output");
    let declare_output = match function.inferred_output() {
        Type::Never(_) => None,
        output => Some(quote!(if let #private::Some(#value) = #private::None::<#output> { return #value; })),
    };
    let block = quote!(async move { #declare_output #rebind #body });
    let task = function.task(&parameters::capture_carriers(signature), &references, &block);

    let head = function.head_with_carriers();
    let traced = if function.item.has_only_attributes(&BUILT_IN_ATTRIBUTES) {
        let output = match function.output() {
            Type::Never(_) => quote!(#private::Never),
            output => output.into_token_stream(),
        };
        let head = returning(&head, quote!(impl #private::Future<Output = #output>));
        function.assemble(&head, quote!(#inner_attributes #task))
    } else {
        function.assemble(&head, quote!(#inner_attributes #task.await))
    };
    unless_only_read(function, &traced)
}

/// `traced`, but for rustdoc and Clippy. They run nothing, and should judge a function as it was written.
fn unless_only_read(function: &Function<'_>, traced: &TokenStream) -> TokenStream {
    let written = off(function);
    quote!(#[cfg(any(doc, clippy))] #written #[cfg(not(any(doc, clippy)))] #traced)
}

/// The attributes, or their tools, that mean the same on an `async fn` and on a function that returns a future.
const BUILT_IN_ATTRIBUTES: [&str; 12] = [
    "allow",
    "cfg",
    "clippy",
    "cold",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "forbid",
    "inline",
    "rustfmt",
    "warn",
];

/// `head` without `async`, and with another return type.
fn returning(head: &[TokenTree], output: TokenStream) -> Vec<TokenTree> {
    let (before, after) = head.split_at(parameter_list_index(head) + 1);
    let before = before.iter().filter(|token| !is_word(Some(token), "async"));
    let where_clause = after.iter().skip_while(|token| !is_word(Some(token), "where"));
    before.cloned().chain(quote!(-> #output)).chain(where_clause.cloned()).collect()
}

/// What `async_trait` makes of an `async fn`: a body that is `Box::pin(async move { … })`.
pub(crate) fn boxed_future(function: &Function<'_>) -> Option<TokenStream> {
    let tokens = trees(function.body.stream());
    let (last, callee) = tokens.split_last()?;
    let parentheses = as_group(Some(last), Delimiter::Parenthesis)?;
    let block = parentheses.stream();
    if !is_word(callee.last(), "pin") || !is_word(trees(block.clone()).first(), "async") {
        return None;
    }

    // Reading the arguments must not change the order in which the parameters are captured, and so dropped.
    let captures = parameters::capture_owned(&function.signature);
    let future = function.task(&captures, &function.references(), &block);
    let (callee, parentheses) = (rejoin(callee), refill(parentheses, future));
    Some(function.assemble(function.head, quote!(#callee #parentheses)))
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
        written_at(self.signature.ident.span(), quote!(#private::probe!(#name)))
    }

    fn references(&self) -> Vec<TokenStream> {
        let borrow =
            |Argument { binding, span, .. }: &Argument| quote_spanned!(generated_at(*span)=> &#binding);
        self.arguments.iter().map(borrow).collect()
    }

    /// The slice of names and values, from an expression that borrows each argument.
    fn recorded(&self, references: &[TokenStream]) -> TokenStream {
        let private = self.private();
        let pairs = self.arguments.iter().zip(references).map(|(argument, reference)| {
            let (conditions, name) = (&argument.conditions, argument.binding.unraw().to_string());
            let value = quote_spanned!(generated_at(argument.span)=> #private::value(#reference));
            quote!(#conditions (#name, #value))
        });
        quote!(&[#(#pairs),*])
    }

    /// The statement that enters the call. `location` names what `Location::caller()` gave.
    fn guard(&self, location: Option<&Ident>) -> TokenStream {
        let (private, probe, call) = (self.private(), self.probe(), local("__flightline_call"));
        if location.is_none() && self.arguments.is_empty() {
            return quote!(let #call = #probe.enter(););
        }
        let caller = match location {
            Some(location) => {
                // Where the compiler takes the definition to start depends on which of its tokens a macro wrote.
                let starts = [self.first_span(), self.signature.fn_token.span]
                    .map(|span| written_at(span, quote!(#private::position!())));
                quote!(#private::known_site(#location, &[#(#starts),*]))
            }
            None => quote!(#private::None),
        };
        let (live, arguments) = (local("__flightline_probe"), self.recorded(&self.references()));
        quote! {
            let #call = match #probe {
                #live if #live.is_live() => #private::enter_with(#live, #caller, #arguments),
                _ => #private::Call::none(),
            };
        }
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

    /// An expression for the future that runs `block`. `captures` are statements that take hold of the parameters.
    fn task(&self, captures: &TokenStream, references: &[TokenStream], block: &TokenStream) -> TokenStream {
        let (private, probe, arguments) = (self.private(), self.probe(), self.recorded(references));
        let poll = local("__flightline_poll");
        quote! {
            #private::task(#probe, move |#poll| {
                #captures
                if #poll.is_live() {
                    #poll.enter(#arguments);
                }
                #block
            })
        }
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

    /// The body's inner attributes, and the rest of it as an expression.
    ///
    /// The expression is a `match`, because an arm drops its temporaries: those of the body's last expression must go
    /// before the parameters, which are now variables of an enclosing block.
    fn detached_body(&self) -> (TokenStream, TokenStream) {
        let tokens = trees(self.body.stream());
        let (inner_attributes, statements) = tokens.split_at(inner_attributes_length(&tokens));
        let block = match inner_attributes {
            [] => self.body.clone(),
            _ => refill(&self.body, rejoin(statements)),
        };
        (rejoin(inner_attributes), quote!(match () { () => #block }))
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

    /// The head of a function whose body binds the parameters' patterns itself.
    fn head_with_carriers(&self) -> Vec<TokenTree> {
        let mut carriers = Group::new(Delimiter::Parenthesis, parameters::carriers(&self.signature));
        carriers.set_span(self.signature.paren_token.span.join());
        let mut head = self.head.to_vec();
        head[parameter_list_index(self.head)] = carriers.into();
        head
    }

    fn assemble(&self, head: &[TokenTree], body: TokenStream) -> TokenStream {
        let (attributes, head, body) = (self.item.attributes(), rejoin(head), refill(&self.body, body));
        quote!(#attributes #head #body)
    }
}
