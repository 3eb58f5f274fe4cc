//! The structs that a C translation unit declares, with every typedef resolved.

use std::collections::HashMap;

use lang_c::ast::{
    ArraySize, Declaration, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator,
    ExternalDeclaration, SpecifierQualifier, StorageClassSpecifier, StructDeclaration, StructKind,
    StructType, TranslationUnit, TypeSpecifier,
};
use lang_c::span::Node;

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    /// An integer of any width. Its size is left to the compiler.
    Integer {
        is_signed: bool,
    },
    /// Plain `char`, whose sign differs between CPUs.
    Char,
    /// Any other number, with the name of its `slabwire_type`.
    Number(&'static str),
    /// A struct, by its index in `Declarations::structs`.
    Struct(usize),
    Pointer(Box<Type>),
    Array(Box<Type>),
    /// A type that cannot be sent, with a description for the error message.
    Unsupported(&'static str),
}

#[derive(Debug, Default)]
pub struct Struct {
    /// Its name, which is its first typedef or else its tag, and then the way that C spells the type.
    pub name: Option<(String, String)>,
    pub tag: Option<String>,
    /// The members are `None` until the struct is defined. The members of an unnamed member count as the struct's
    /// own.
    pub members: Option<Vec<(String, Type)>>,
    /// Where its definition starts in the preprocessed text.
    pub offset: usize,
}

#[derive(Debug, Default)]
pub struct Declarations {
    pub structs: Vec<Struct>,
    typedefs: HashMap<String, Type>,
}

impl Declarations {
    pub fn of(unit: &TranslationUnit) -> Self {
        let mut own = Self::default();
        for external in &unit.0 {
            if let ExternalDeclaration::Declaration(declaration) = &external.node {
                own.add(&declaration.node);
            }
        }
        for unnamed in own.structs.iter_mut().filter(|found| found.name.is_none()) {
            unnamed.name = unnamed.tag.as_ref().map(|tag| (tag.clone(), format!("struct {tag}")));
        }
        own
    }

    fn add(&mut self, Declaration { specifiers, declarators }: &Declaration) {
        let mut is_typedef = false;
        let mut words = Vec::new();
        for specifier in specifiers {
            match &specifier.node {
                DeclarationSpecifier::StorageClass(class) => {
                    is_typedef |= class.node == StorageClassSpecifier::Typedef
                }
                DeclarationSpecifier::TypeSpecifier(word) => words.push(&word.node),
                _ => {}
            }
        }
        let base = self.base(&words);
        for declarator in declarators.iter().filter(|_| is_typedef) {
            let (name, declared) = derive(base.clone(), &declarator.node.declarator.node);
            if let Type::Struct(place) = declared {
                self.structs[place].name.get_or_insert((name.clone(), name.clone()));
            }
            self.typedefs.insert(name, declared);
        }
    }

    fn base(&mut self, words: &[&TypeSpecifier]) -> Type {
        use TypeSpecifier as Word;
        let has = |word| words.contains(&&word);
        match words.first() {
            Some(Word::Struct(declared)) => self.add_struct(declared),
            Some(Word::TypedefName(name)) => {
                self.typedefs.get(&name.node.name).cloned().unwrap_or(Type::Unsupported("a built-in type"))
            }
            Some(Word::Void) => Type::Unsupported("void"),
            Some(Word::Bool) => Type::Number("SLABWIRE_BOOL"),
            Some(Word::Atomic(_) | Word::TypeOf(_) | Word::TS18661Float(_)) => {
                Type::Unsupported("an extended type")
            }
            _ if has(Word::Double) && has(Word::Long) => Type::Unsupported("a long double"),
            _ if has(Word::Float) => {
                Type::Number(if has(Word::Complex) { "SLABWIRE_FLOAT_COMPLEX" } else { "SLABWIRE_FLOAT" })
            }
            _ if has(Word::Complex) => Type::Number("SLABWIRE_DOUBLE_COMPLEX"),
            _ if has(Word::Double) => Type::Number("SLABWIRE_DOUBLE"),
            _ if words == [&Word::Char] => Type::Char,
            _ => Type::Integer { is_signed: !has(Word::Unsigned) },
        }
    }

    fn add_struct(&mut self, declared: &Node<StructType>) -> Type {
        let StructType { kind, identifier, declarations } = &declared.node;
        if kind.node == StructKind::Union {
            return Type::Unsupported("a union");
        }
        let tag = identifier.as_ref().map(|tag| tag.node.name.clone());
        let place = self
            .structs
            .iter()
            .position(|known| tag.is_some() && known.tag == tag)
            .unwrap_or(self.structs.len());
        self.structs.extend((place == self.structs.len()).then(|| Struct { tag, ..Struct::default() }));
        if let Some(declarations) = declarations {
            let members =
                declarations.iter().flat_map(|declaration| self.members(&declaration.node)).collect();
            self.structs[place].members = Some(members);
            self.structs[place].offset = declared.span.start;
        }
        Type::Struct(place)
    }

    fn members(&mut self, declaration: &StructDeclaration) -> Vec<(String, Type)> {
        let StructDeclaration::Field(field) = declaration else { return Vec::new() };
        let words = field.node.specifiers.iter().filter_map(|specifier| match &specifier.node {
            SpecifierQualifier::TypeSpecifier(word) => Some(&word.node),
            _ => None,
        });
        let base = self.base(&Vec::from_iter(words));
        if field.node.declarators.is_empty() {
            return vec![(String::new(), base)];
        }
        let members = field.node.declarators.iter().filter_map(|member| {
            let (name, declared) = derive(base.clone(), &member.node.declarator.as_ref()?.node);
            Some((
                name,
                if member.node.bit_width.is_some() { Type::Unsupported("a bit field") } else { declared },
            ))
        });
        members.collect()
    }
}

/// Returns the name that a declarator declares, and its type. Stars bind first, and then brackets from the right.
fn derive(base: Type, declarator: &Declarator) -> (String, Type) {
    let (stars, suffixes): (Vec<_>, Vec<_>) =
        declarator.derived.iter().partition(|part| matches!(part.node, DerivedDeclarator::Pointer(_)));
    let declared = stars.into_iter().chain(suffixes.into_iter().rev()).fold(base, |inner, part| match &part
        .node
    {
        DerivedDeclarator::Pointer(_) => Type::Pointer(inner.into()),
        DerivedDeclarator::Array(array) if array.node.size != ArraySize::Unknown => Type::Array(inner.into()),
        DerivedDeclarator::Array(_) => Type::Unsupported("an array with no size"),
        _ => Type::Unsupported("a function"),
    });
    match &declarator.kind.node {
        DeclaratorKind::Abstract => (String::new(), declared),
        DeclaratorKind::Identifier(name) => (name.node.name.clone(), declared),
        DeclaratorKind::Declarator(inner) => derive(declared, &inner.node),
    }
}
