//! The `#[task]` and `#[init]` attributes. Use them through `wasmpi-guest`, which documents them.

// The exports that these write are `unsafe` only because names may clash, and each starts with the
// ABI's own prefix.
#![forbid(unsafe_code)]

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, GenericParam, ItemFn, Lit, Meta, Pat, Result, ReturnType, Type};

/// Makes a function callable by `submit` and the `wasmpi` command.
#[proc_macro_attribute]
pub fn task(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let exports = exports(options.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    // The item stays even after an error, so that its callers report nothing more.
    quote!(#item #exports).into()
}

/// Makes a function run once for a module, before its tasks.
#[proc_macro_attribute]
pub fn init(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let export =
        init_export(options.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#item #export).into()
}

fn init_export(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "#[init] takes no options"));
    }
    let ItemFn { sig, .. } = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "#[init] goes on a free function with a body"))?;
    check_qualifiers(&sig, "#[init]")?;
    if let Some(input) = sig.inputs.first() {
        return Err(Error::new_spanned(
            input,
            "#[init] takes no parameters: it runs before any call",
        ));
    }
    let ident = &sig.ident;
    let result = match &sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => ty.to_token_stream(),
    };
    let call = quote!(::wasmpi_guest::__private::initialise::<#result>(#ident));
    Ok(quote! {
        #[allow(dead_code)]
        const _: () = {
            #[cfg_attr(target_family = "wasm", unsafe(export_name = "wasmpi_v1_init"))]
            extern "C" fn __wasmpi_init() {
                #call
            }
        };
    })
}

fn exports(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(
            options,
            "#[task] takes no options: the caller sets ranks, timeout and the like",
        ));
    }
    let function: ItemFn = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "#[task] goes on a free function with a body"))?;
    check_qualifiers(&function.sig, "a task")?;
    let params = function.sig.inputs.iter().map(parameter).collect::<Result<Vec<_>>>()?;

    let ident = &function.sig.ident;
    let name = ident.unraw().to_string();
    let doc = documentation(&function);
    let call_export = format!("wasmpi_v1_call_{name}");
    let describe_export = format!("wasmpi_v1_describe_{name}");
    let result_span = match &function.sig.output {
        ReturnType::Default => ident.span(),
        ReturnType::Type(_, ty) => concrete(ty)?.span(),
    };

    // Hygienic, so that a task may have any of these names.
    let [len, arguments, describer, run, is_second_try] =
        ["len", "arguments", "describer", "run", "is_second_try"]
            .map(|n| syn::Ident::new(n, Span::mixed_site()));
    let fetches = params.iter().map(|(name, ty)| {
        lent(ty, quote_spanned!(ty.span()=> ::wasmpi_guest::__private::argument(#arguments, #name)))
    });
    let closure = quote! {
        |#arguments: &mut ::wasmpi_guest::__private::Arguments| #ident(#(#fetches),*)
    };
    // Types are inferred from the function, since a written one may name its lifetimes.
    let traces = params.iter().map(|(name, ty)| {
        quote_spanned!(ty.span()=> ::wasmpi_guest::__private::parameter(&mut #describer, #name))
    });
    let returns = quote_spanned!(result_span=> (&::wasmpi_guest::__private::returns(&#run)).kind());
    let call = quote_spanned!(result_span=> #returns.call(#len, #run));
    let describe = quote_spanned!(result_span=> #returns.describe(#describer));
    let witnesses = (0..params.len()).map(|i| quote::format_ident!("__wasmpi_{i}"));
    let witnesses: Vec<_> = witnesses.collect();
    let samples =
        params.iter().zip(&witnesses).map(|((_, ty), witness)| lent(ty, quote!(#witness.value())));

    Ok(quote! {
        #[allow(dead_code, unused, non_upper_case_globals, clippy::needless_borrow)]
        const _: () = {
            use ::wasmpi_guest::__private::{Fallible as _, Infallible as _, Unwritable as _, Writable as _};

            #[cfg_attr(target_family = "wasm", unsafe(export_name = #call_export))]
            extern "C" fn __wasmpi_call(#len: u32) {
                let #run = #closure;
                #call
            }

            #[cfg_attr(target_family = "wasm", unsafe(export_name = #describe_export))]
            extern "C" fn __wasmpi_describe(#is_second_try: u32) {
                let mut #describer = ::wasmpi_guest::__private::Describer::new(#name, #doc);
                #(let #witnesses = #traces;)*
                let #run = |_: &mut ::wasmpi_guest::__private::Arguments| #ident(#(#samples),*);
                if #is_second_try == 0 {
                    #((&#witnesses).find_defaults(&mut #describer);)*
                }
                #describe
            }
        };
    })
}

fn check_qualifiers(signature: &syn::Signature, what: &str) -> Result<()> {
    let refuse =
        |tokens: &dyn ToTokens, why| Err(Error::new_spanned(tokens, format!("{what} {why}")));
    if let Some(token) = &signature.asyncness {
        return refuse(token, "cannot be async: remove `async`");
    }
    if let Some(token) = &signature.unsafety {
        return refuse(token, "cannot be unsafe: use an `unsafe` block inside it");
    }
    match signature.generics.params.iter().find(|p| !matches!(p, GenericParam::Lifetime(_))) {
        Some(param) => refuse(param, "cannot be generic: write one function for each type"),
        None => Ok(()),
    }
}

fn parameter(input: &FnArg) -> Result<(String, &Type)> {
    let FnArg::Typed(typed) = input else {
        return Err(Error::new_spanned(input, "a task cannot take `self`: use a free function"));
    };
    match &*typed.pat {
        Pat::Ident(pattern) => Ok((pattern.ident.unraw().to_string(), concrete(&typed.ty)?)),
        pattern => Err(Error::new_spanned(
            pattern,
            "a task's parameter needs a name for callers to use: write `name: Type`",
        )),
    }
}

/// The expression that passes `value` to a parameter of type `ty`. serde can lend only bytes and
/// text, so any other slice arrives as a `Vec`.
fn lent(ty: &Type, value: TokenStream) -> TokenStream {
    let Type::Reference(syn::TypeReference { elem, .. }) = ty else { return value };
    match &**elem {
        Type::Slice(slice) if slice.elem.to_token_stream().to_string() != "u8" => {
            quote!(::std::vec::Vec::leak(#value))
        }
        _ => value,
    }
}

fn concrete(ty: &Type) -> Result<&Type> {
    match ty {
        Type::ImplTrait(_) => {
            Err(Error::new_spanned(ty, "a task cannot use `impl Trait`: name the type"))
        }
        _ => Ok(ty),
    }
}

fn documentation(function: &ItemFn) -> String {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    lines.map(|line| line.trim().to_owned()).collect::<Vec<_>>().join("\n").trim().to_owned()
}
