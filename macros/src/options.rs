//! What stands between the parentheses of `#[traced(…)]`.

use proc_macro2::{Span, TokenStream};
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Expr, Ident, LitStr, Path, Result, Token, parenthesized, parse_quote};

/// The most arguments that the runtime records for one call.
const MAX_ARGUMENTS: usize = 16;

/// Where an attribute came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The user put it on this item, so what cannot be done is an error.
    Written,
    /// The same, and it has since moved behind the item's other attributes.
    Postponed,
    /// It is on an enclosing item, so what cannot be done is left out.
    Inherited,
}

/// One entry of `args`: `name`, or `name = expression`.
pub(crate) struct Requested {
    pub(crate) name: Ident,
    pub(crate) expression: Option<Expr>,
}

impl Parse for Requested {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = input.parse()?;
        let expression = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { name, expression })
    }
}

pub(crate) struct Options {
    pub(crate) origin: Origin,
    /// All of them, as they were written.
    pub(crate) tokens: TokenStream,
    pub(crate) name: Option<LitStr>,
    pub(crate) arguments: Vec<Requested>,
    pub(crate) caller: Option<Span>,
    pub(crate) skip: bool,
    /// The path of the `flightline` crate.
    pub(crate) runtime: Path,
}

impl Options {
    /// Of the options that an item would have `inherited`, only the path of the crate carries over.
    pub(crate) fn parse(tokens: TokenStream, inherited: Option<TokenStream>, origin: Origin) -> Result<Self> {
        let runtime = match inherited {
            Some(inherited) => Self::parse(inherited, None, Origin::Inherited)?.runtime,
            None => parse_quote!(::flightline),
        };
        let mut options = Self {
            origin,
            tokens: tokens.clone(),
            name: None,
            arguments: Vec::new(),
            caller: None,
            skip: false,
            runtime,
        };
        let mut seen: Vec<Ident> = Vec::new();
        let parser = syn::meta::parser(|option| {
            let key = option.path.get_ident().ok_or_else(|| unknown(&option.path))?;
            if seen.contains(key) {
                return Err(Error::new(key.span(), format!("`{key}` is given twice")));
            }
            seen.push(key.clone());
            options.set(key, &option)
        });
        parser.parse2(tokens)?;

        match seen.iter().find(|key| options.skip && *key != "skip" && *key != "crate") {
            Some(key) => Err(Error::new(key.span(), format!("`{key}` has no effect beside `skip`"))),
            None => Ok(options),
        }
    }

    fn set(&mut self, key: &Ident, option: &ParseNestedMeta<'_>) -> Result<()> {
        let expect = |holds: bool, form: &str| match holds {
            true => Ok(()),
            false => Err(Error::new(key.span(), format!("expected `{form}`"))),
        };
        let is_bare = option.input.is_empty() || option.input.peek(Token![,]);
        match key.to_string().as_str() {
            "name" => {
                expect(option.input.peek(Token![=]), "name = \"…\"")?;
                let name: LitStr = option.value()?.parse()?;
                if name.value().is_empty() {
                    return Err(Error::new(name.span(), "the name is empty"));
                }
                self.name = Some(name);
            }
            "args" => {
                expect(option.input.peek(syn::token::Paren), "args(a, b)")?;
                self.arguments = parse_arguments(option)?;
            }
            "caller" => {
                expect(is_bare, "caller")?;
                self.caller = Some(key.span());
            }
            "skip" => {
                expect(is_bare, "skip")?;
                self.skip = true;
            }
            "crate" => {
                expect(option.input.peek(Token![=]) && !option.input.peek2(LitStr), "crate = path")?;
                self.runtime = option.value()?.call(Path::parse_mod_style)?;
            }
            _ => return Err(unknown(&option.path)),
        }
        Ok(())
    }
}

fn unknown(option: &Path) -> Error {
    Error::new(option.span(), "unknown option: expected `name`, `args`, `caller`, `skip` or `crate`")
}

fn parse_arguments(option: &ParseNestedMeta<'_>) -> Result<Vec<Requested>> {
    let list;
    parenthesized!(list in option.input);
    let mut arguments: Vec<Requested> = Vec::new();
    for argument in list.parse_terminated(Requested::parse, Token![,])? {
        let name = &argument.name;
        if arguments.iter().any(|earlier| earlier.name == *name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        if arguments.len() == MAX_ARGUMENTS {
            return Err(Error::new(name.span(), format!("at most {MAX_ARGUMENTS} arguments are recorded")));
        }
        arguments.push(argument);
    }
    Ok(arguments)
}
