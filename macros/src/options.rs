//! What stands between the parentheses of `#[traced(…)]`.

use proc_macro2::{Span, TokenStream};
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, Parser};
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Path, Result, Token, parenthesized, parse_quote};

/// The most arguments that the runtime records for one call.
const MAX_ARGUMENTS: usize = 16;

/// Where an attribute came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The user put it on this item, so what cannot be done is an error.
    Written,
    /// It is on an enclosing item, so what cannot be done is left out.
    Inherited,
}

pub(crate) struct Options {
    pub(crate) origin: Origin,
    pub(crate) name: Option<LitStr>,
    pub(crate) arguments: Vec<Ident>,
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
        let mut options =
            Self { origin, name: None, arguments: Vec::new(), caller: None, skip: false, runtime };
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

fn parse_arguments(option: &ParseNestedMeta<'_>) -> Result<Vec<Ident>> {
    let list;
    parenthesized!(list in option.input);
    let mut names = Vec::new();
    for name in list.parse_terminated(Ident::parse, Token![,])? {
        if names.contains(&name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        if names.len() == MAX_ARGUMENTS {
            return Err(Error::new(name.span(), format!("at most {MAX_ARGUMENTS} arguments are recorded")));
        }
        names.push(name);
    }
    Ok(names)
}
