//! An `async fn`: its body becomes an `async` block, inside a future that sees every poll.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;

use super::{enclosed, local, unless_only_read};
use crate::attributes::OtherAttributes;
use crate::function::Function;
use crate::item::parameter_list_index;
use crate::parameters::{self, Binding};
use crate::tokens::is_word;

/// An `async fn` that awaited that future would double the nesting of types, and fifteen traced functions that await
/// each other would pass the compiler's recursion limit. So the function returns the future instead, unless another
/// attribute may need to find an `async fn`.
pub(crate) fn asynchronous(function: &Function<'_>) -> TokenStream {
    let (private, (inner_attributes, block)) = (function.private(), function.split_body());

    // The first `return` fixes a block's type, so that coercions and type errors happen in the user's code.
    let declare_output = match function.inferred_output() {
        Type::Never(_) => None,
        output => Some(quote!(if false { return #private::never_taken::<#output>(); })),
    };
    let recorded = function.recorded();
    let (head, body) = if function.is_captured_by_macro() {
        let statements = entered_without_reordering(function, first_entry(function), &block);
        // The span makes it capture by the rules of the user's edition, as the macro's block does.
        (
            function.head.to_vec(),
            quote_spanned!(block.span()=> async move { #declare_output #recorded #statements }),
        )
    } else {
        let (head, take_parameters) = function.hand_over_parameters(first_entry(function));
        let (uses, block) = (uses_of_arguments(function), enclosed(&block));
        (head, quote!(async move { #declare_output #recorded #take_parameters #uses #block }))
    };

    let traced = if function.other_attributes == OtherAttributes::Neutral {
        let output = match function.output() {
            Type::Never(_) => quote!(#private::Never),
            output => output.into_token_stream(),
        };
        let head = returning(&head, quote!(impl #private::Future<Output = #output>));
        let future = traced_future(function, &body);
        function.assemble(&head, quote!(#inner_attributes #future))
    } else {
        let statements = awaiting(function, &body);
        function.assemble(&head, quote!(#inner_attributes #statements))
    };
    unless_only_read(function, &traced)
}

/// Statements that keep what only `args` reads, before it is bound again, from being reported as unused.
fn uses_of_arguments(function: &Function<'_>) -> TokenStream {
    let is_read = |binding: &Binding| function.arguments.iter().any(|argument| argument.reads(&binding.name));
    let read = parameters::bindings(&function.signature).into_iter().filter(is_read);
    read.map(|Binding { name, conditions, .. }| quote!(#conditions let _ = #name;)).collect()
}

/// `head` without `async`, and with another return type.
fn returning(head: &[TokenTree], output: TokenStream) -> Vec<TokenTree> {
    let (before, after) = head.split_at(parameter_list_index(head).expect("the signature has parsed") + 1);
    let before = before.iter().filter(|token| !is_word(Some(token), "async"));
    let where_clause = after.iter().skip_while(|token| !is_word(Some(token), "where"));
    before.cloned().chain(quote!(-> #output)).chain(where_clause.cloned()).collect()
}

/// The statement that a body with details to record begins with.
pub(super) fn first_entry(function: &Function<'_>) -> Option<TokenStream> {
    let private = function.private();
    function.description().map(|describe| quote!(#private::enter_first_poll(#describe);))
}

/// The end of an `async` block that runs `enter` and then `block`.
///
/// Captures are dropped in the order in which they are first named. So `enter`, which names some, stands last.
pub(super) fn entered_without_reordering(
    function: &Function<'_>,
    enter: Option<TokenStream>,
    block: &Group,
) -> TokenStream {
    let Some(enter) = enter else { return enclosed(block) };
    let (private, is_entered) = (function.private(), local("__flightline_is_entered"));
    quote! {
        let mut #is_entered = false;
        loop {
            if #is_entered {
                return if true #block else { #private::never_taken() };
            }
            #enter
            #is_entered = true;
        }
    }
}

fn task(function: &Function<'_>) -> TokenStream {
    let (private, probe, body_enters) = (function.private(), function.probe(), function.has_details());
    quote!(#private::Task::<#body_enters>::new(#probe))
}

/// An expression for the future that polls `body`.
pub(super) fn traced_future(function: &Function<'_>, body: &TokenStream) -> TokenStream {
    let (private, task) = (function.private(), task(function));
    quote!(#private::Traced { body: #body, task: #task })
}

/// Statements that await `body`. It is made in place, since each move of it would take its size of a debug build's stack.
pub(super) fn awaiting(function: &Function<'_>, body: &TokenStream) -> TokenStream {
    let (private, new_task) = (function.private(), task(function));
    let (task, future) = (local("__flightline_task"), local("__flightline_body"));
    quote! {
        let mut #task = #new_task;
        let mut #future = #body;
        #private::pin_local!(#future);
        #task.run(#future).await
    }
}
