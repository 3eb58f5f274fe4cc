//! The derive macros that `slabwire` re-exports.

use proc_macro::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Ident, Type};

/// Makes a struct a record. Its fields are numbers, booleans, other records, and arrays of those.
#[proc_macro_derive(Record)]
pub fn record(input: TokenStream) -> TokenStream {
    derive(input, |Struct { name, fields, labels, types }| {
        let plain = quote!(::slabwire::raw::Plain);
        quote! {
            impl ::slabwire::Record for #name {}
            // SAFETY: `pack` calls only that of each field, whose type has made the same promise.
            unsafe impl #plain for #name {
                const SIZE: usize = 0 #(+ <#types as #plain>::SIZE)*;
                fn element_type() -> ::slabwire::Result<::slabwire::ElementType> {
                    static TYPE: ::std::sync::LazyLock<::slabwire::Result<::slabwire::ElementType>> =
                        ::std::sync::LazyLock::new(|| {
                            let mut packing = ::slabwire::raw::Packing::default();
                            #(packing.add::<#types>(#labels)?;)*
                            packing.finish().map(::slabwire::ElementType::Record)
                        });
                    TYPE.clone()
                }
                fn pack(&self, bytes: &mut ::std::vec::Vec<u8>) {
                    #(#plain::pack(&self.#fields, bytes);)*
                }
                fn unpack(mut bytes: &[u8]) -> Self {
                    let mut next = |len| bytes.split_off(..len).unwrap_or_default();
                    Self { #(#fields: #plain::unpack(next(<#types as #plain>::SIZE)),)* }
                }
            }
        }
        .into()
    })
}

/// Makes a struct a node of linked structures.
#[proc_macro_derive(Node)]
pub fn node(input: TokenStream) -> TokenStream {
    derive(input, |Struct { name, fields, labels, types }| {
        let member = quote!(::slabwire::raw::Member::<_>);
        let raw = quote!(::slabwire::raw);
        quote! {
            // SAFETY: `save` hands each field to `Member::save`, and does nothing else.
            unsafe impl ::slabwire::Node for #name {
                fn describe(describing: &mut #raw::Describing) -> ::slabwire::Result<()> {
                    #(<#types as #member>::describe(#labels, describing)?;)*
                    ::std::result::Result::Ok(())
                }
                #[inline]
                fn save(&self, cursor: &mut #raw::Saving) {
                    #(#member::save(&self.#fields, cursor);)*
                }
                #[inline]
                fn load(&mut self, cursor: &mut #raw::Loading) -> ::std::result::Result<(), &'static str> {
                    #(#member::load(&mut self.#fields, cursor).ok_or(#labels)?;)*
                    ::std::result::Result::Ok(())
                }
            }
        }
        .into()
    })
}

struct Struct {
    name: Ident,
    fields: Vec<Ident>,
    labels: Vec<String>,
    types: Vec<Type>,
}

fn derive(input: TokenStream, write: impl FnOnce(Struct) -> TokenStream) -> TokenStream {
    let DeriveInput { ident, generics, data, .. } = syn::parse_macro_input!(input);
    let named = match data {
        Data::Struct(data) => {
            data.fields.into_iter().filter_map(|field| Some((field.ident?, field.ty))).collect()
        }
        _ => Vec::new(),
    };
    if named.is_empty() || !generics.params.is_empty() {
        let remedy = "fields match by name, so this must be a struct with named fields and no generics";
        return syn::Error::new(ident.span(), remedy).into_compile_error().into();
    }
    let (fields, types): (Vec<Ident>, _) = named.into_iter().unzip();
    let labels = fields.iter().map(|field| field.unraw().to_string()).collect();
    write(Struct { name: ident, fields, labels, types })
}
