//! What `args` records: finding the bindings that it names, and the code that reads them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Ident, Result};

use crate::options::Requested;
use crate::parameters::Binding;
use crate::tokens::{generated_at, rejoin, trees};

pub(crate) struct Argument {
    name: String,
    source: Source,
    /// Where `args` gives it.
    span: Span,
    /// The `cfg` attributes of the binding.
    conditions: TokenStream,
}

enum Source {
    /// As it stands in its parameter, since only that has the right hygiene.
    Binding(Ident),
    Expression(TokenStream),
}

pub(crate) fn find(requested: &[Requested], bindings: &[Binding]) -> Result<Vec<Argument>> {
    let mut arguments = Vec::new();
    for Requested { name, expression } in requested {
        let argument =
            |source, span, conditions| Argument { name: name.unraw().to_string(), source, span, conditions };
        if let Some(expression) = expression {
            let source = Source::Expression(rejoin(&trees(expression.to_token_stream())));
            arguments.push(argument(source, expression.span(), TokenStream::new()));
            continue;
        }
        let mut named = bindings.iter().filter(|binding| binding.name.unraw() == name.unraw());
        let Some(first) = named.next() else {
            return Err(Error::new(name.span(), format!("`{name}` is not an argument of this function")));
        };
        // `cfg` may choose among several parameters of one name.
        let alternatives = named.filter(|other| !first.conditions.is_empty() && !other.conditions.is_empty());
        for binding in [first].into_iter().chain(alternatives) {
            arguments.push(argument(
                Source::Binding(binding.name.clone()),
                name.span(),
                binding.conditions.clone(),
            ));
        }
    }
    Ok(arguments)
}

impl Argument {
    /// The binding that it names, unless it is an expression.
    pub(crate) fn binding(&self) -> Option<&Ident> {
        match &self.source {
            Source::Binding(binding) => Some(binding),
            Source::Expression(_) => None,
        }
    }

    /// Whether it may read `variable`, be it only in a format string.
    pub(crate) fn reads(&self, variable: &Ident) -> bool {
        match &self.source {
            Source::Binding(binding) => binding == variable,
            Source::Expression(expression) => {
                let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
                expression.to_string().split(is_separator).any(|word| variable.unraw() == word)
            }
        }
    }

    /// An element of the array that the runtime takes.
    pub(crate) fn name_and_value(&self, private: &TokenStream) -> TokenStream {
        let Self { name, conditions, .. } = self;
        let source: &dyn ToTokens = match &self.source {
            Source::Binding(binding) => binding,
            Source::Expression(expression) => expression,
        };
        let value = quote_spanned!(generated_at(self.span)=> #private::value(&(#source)));
        quote!(#conditions (#name, #value))
    }

    /// A statement that does nothing, but keeps what is there only to be recorded from being reported as unused.
    pub(crate) fn mention(&self) -> TokenStream {
        let conditions = &self.conditions;
        match &self.source {
            Source::Binding(binding) if binding.to_string().starts_with('_') => TokenStream::new(),
            Source::Binding(binding) => quote!(#conditions let _ = &#binding;),
            Source::Expression(expression) => quote!(if false { let _ = &(#expression); }),
        }
    }
}
