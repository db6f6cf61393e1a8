//! Checks the function's signature and writes the code that exports it.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, Result, ReturnType, Signature, Type};

use crate::options::{Options, Phase};

pub fn glue(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(options)?;
    let signature = syn::parse2::<ItemFn>(item)?.sig;
    let arguments = argument_types(&signature, options.phase)?;
    let settings = settings_type(arguments.get(fixed_arguments(options.phase)).copied())?;

    if settings.is_none() {
        let check = options.check.as_ref().or(options.prepare.as_ref()).map(Spanned::span);
        if let Some(span) = check.or(options.schema.as_ref().map(|schema| schema.file.span())) {
            return Err(Error::new(span, "the function takes no `settings: &Settings`"));
        }
    }
    let configure = match &options.prepare {
        Some(function) => prepare(function),
        None => configure(settings, options.check.as_ref()),
    };
    let run = run(&signature, &arguments, options.phase);
    let export = match options.phase {
        Phase::Validate => format_ident!("validator"),
        Phase::Mutate => format_ident!("mutator"),
        Phase::Convert => format_ident!("converter"),
    };
    let export_macro = format_ident!("export_{export}");
    let metadata = options.metadata(settings.is_some()).to_string();
    let length = metadata.len();
    let metadata = Literal::byte_string(metadata.as_bytes());
    // Including the schema makes Cargo rebuild when it changes.
    let schema = options.schema.iter().map(|schema| &schema.file);

    Ok(quote! {
        const _: () = {
            use ::tollgate_sdk::__private as __sdk;

            #[allow(dead_code, reason = "only a Wasm build exports it")]
            struct __Policy;
            #configure
            #run
            #(const _: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", #schema));)*

            #[cfg(target_arch = "wasm32")]
            const _: () = {
                __sdk::abi::settings::export_settings!(__Policy with_types_in __sdk::abi::settings);
                __sdk::abi::#export::#export_macro!(__Policy with_types_in __sdk::abi::#export);

                #[unsafe(link_section = "tollgate.metadata")]
                static METADATA: [u8; #length] = *#metadata;
            };
        };
    })
}

fn fixed_arguments(phase: Phase) -> usize {
    if phase == Phase::Convert { 2 } else { 1 }
}

fn argument_types(signature: &Signature, phase: Phase) -> Result<Vec<&Type>> {
    let (parameters, result) = match phase {
        Phase::Validate => ("request: &Request", "Result<Verdict>"),
        Phase::Mutate => ("request: &mut Request", "Result<Verdict>"),
        Phase::Convert => ("object: Value, desired_api_version: &str", "Result<Option<Value>>"),
    };
    let refuse = |span: Span| {
        let expected = format!("fn({parameters}) -> {result}");
        Error::new(
            span,
            format!("expected `{expected}`, with `&Settings` as an optional last argument"),
        )
    };
    let qualifier = signature.asyncness.map(|t| t.span).or(signature.unsafety.map(|t| t.span));
    if let Some(span) = qualifier.or(signature.generics.type_params().next().map(Spanned::span)) {
        return Err(Error::new(span, "a policy is a plain function: not async, unsafe or generic"));
    }
    let fixed = fixed_arguments(phase);
    if signature.inputs.len() < fixed {
        return Err(refuse(signature.paren_token.span.join()));
    }
    if matches!(signature.output, ReturnType::Default) {
        return Err(refuse(signature.ident.span()));
    }
    let mut types = Vec::new();
    for (index, input) in signature.inputs.iter().enumerate() {
        match input {
            FnArg::Typed(argument) if index <= fixed => types.push(&*argument.ty),
            _ => return Err(refuse(input.span())),
        }
    }
    let mutable = match types[0] {
        Type::Reference(reference) => Some(reference.mutability.is_some()),
        _ => None,
    };
    match (phase, mutable) {
        (Phase::Validate, Some(false)) | (Phase::Mutate, Some(true)) | (Phase::Convert, None) => {
            Ok(types)
        }
        _ => Err(refuse(types[0].span())),
    }
}

fn settings_type(argument: Option<&Type>) -> Result<Option<&Type>> {
    match argument {
        None => Ok(None),
        Some(Type::Reference(shared)) if shared.mutability.is_none() => Ok(Some(&shared.elem)),
        Some(other) => Err(Error::new_spanned(other, "take settings by reference: `&Settings`")),
    }
}

fn configure(settings: Option<&Type>, check: Option<&syn::Path>) -> TokenStream {
    let settings = settings.map_or(quote!(__sdk::NoSettings), |settings| quote!(#settings));
    let check = check.map(|check| {
        quote_spanned! {check.span()=>
            fn check(__settings: &Self::Settings) -> ::tollgate_sdk::Result<()> {
                #check(__settings)
            }
        }
    });
    quote! {
        impl __sdk::Configure for __Policy {
            type Settings = #settings;
            fn read(__json: ::std::vec::Vec<u8>) -> ::tollgate_sdk::Result<Self::Settings> {
                __sdk::read_tracked(&__json)
            }
            #check
        }
    }
}

fn prepare(function: &syn::Path) -> TokenStream {
    let call = quote_spanned!(function.span()=> #function(__sdk::read_tracked(__json)?));
    quote! {
        impl __sdk::Configure for __Policy {
            type Settings = ::std::vec::Vec<u8>;
            fn read(__bytes: Self::Settings) -> ::tollgate_sdk::Result<Self::Settings> {
                ::std::result::Result::Ok(__bytes)
            }
        }
        impl __sdk::Preparer for __Policy {
            fn prepare(__json: &[u8]) -> ::tollgate_sdk::Result<::tollgate_sdk::Prepared> {
                #call
            }
        }
        #[cfg(target_arch = "wasm32")]
        __sdk::abi::preparer::export_preparer!(__Policy with_types_in __sdk::abi::preparer);
    }
}

/// Each piece of the call has the span of the type that it must fit, so that the compiler reports
/// a mismatch in the author's signature.
fn run(signature: &Signature, arguments: &[&Type], phase: Phase) -> TokenStream {
    let (role, parameters, output) = match phase {
        Phase::Validate => (
            quote!(Validator),
            vec![quote!(&::tollgate_sdk::Request)],
            quote!(::tollgate_sdk::Verdict),
        ),
        Phase::Mutate => (
            quote!(Mutator),
            vec![quote!(&mut ::tollgate_sdk::Request)],
            quote!(::tollgate_sdk::Verdict),
        ),
        Phase::Convert => {
            let value = quote!(::tollgate_sdk::serde_json::Value);
            (
                quote!(Converter),
                vec![value.clone(), quote!(&str)],
                quote!(::std::option::Option<#value>),
            )
        }
    };
    let name = |index: usize, span| Ident::new(&format!("__argument{index}"), span);
    let parameters =
        parameters.into_iter().chain([quote!(&Self::Settings)]).enumerate().map(|(i, ty)| {
            let name = name(i, Span::call_site());
            quote!(#name: #ty)
        });
    let at = |span: Span| Span::call_site().located_at(span);
    let passed = arguments.iter().enumerate().map(|(i, ty)| name(i, at(ty.span())));
    let result = match &signature.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => signature.ident.span(),
    };
    let function = &signature.ident;
    let result = Ident::new("__result", at(result));
    quote! {
        impl __sdk::#role for __Policy {
            #[allow(dead_code, clippy::let_and_return, reason = "places errors in the signature")]
            fn run(#(#parameters),*) -> ::tollgate_sdk::Result<#output> {
                let __result = #function(#(#passed),*);
                #result
            }
        }
    }
}
