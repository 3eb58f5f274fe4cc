//! `slabwire typemap`: writes a `slabwire_record` for each struct of a C header. Offsets and sizes are written as
//! expressions, so the result holds for every compiler and CPU.

mod declarations;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use declarations::{Declarations, Type};
use lang_c::driver::{Config, Flavor};

#[derive(clap::Args)]
pub struct Arguments {
    /// The header
    header: PathBuf,
    /// Describe this struct and those that it leads to (may be repeated) [default: all of the header's own]
    #[arg(long = "struct", value_name = "NAME")]
    structs: Vec<String>,
    /// The field points to as many elements as another field says (may be repeated)
    #[arg(long, value_name = "STRUCT.FIELD=COUNT")]
    length: Vec<String>,
    /// Leave the field out (may be repeated)
    #[arg(long, value_name = "STRUCT.FIELD")]
    skip: Vec<String>,
    /// A folder of headers, for the preprocessor
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<String>,
    /// A macro, for the preprocessor
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// The compiler that preprocesses
    #[arg(long, value_name = "PROGRAM", default_value = "cc")]
    cc: String,
}

struct Typemap<'a> {
    declared: &'a Declarations,
    arguments: &'a Arguments,
    /// The structs to describe, which grow as fields lead to more.
    wanted: Vec<usize>,
    /// The values of `--length` and `--skip` that no field has matched.
    unused: BTreeSet<&'a String>,
    /// The name of the one constant that holds everything.
    constant: String,
}

pub fn typemap(arguments: &Arguments) -> anyhow::Result<String> {
    let Arguments { header, include, define, cc, .. } = arguments;
    let path = std::path::absolute(header)?;
    std::fs::File::open(&path).with_context(|| format!("cannot read the header {}", header.display()))?;
    let options = include
        .iter()
        .map(|folder| format!("-I{folder}"))
        .chain(define.iter().map(|name| format!("-D{name}")));
    let cpp_options = ["-E", "-x", "c", "-std=gnu11"].map(String::from).into_iter().chain(options).collect();
    let parsed = lang_c::driver::parse(
        &Config { cpp_command: cc.clone(), cpp_options, flavor: Flavor::ClangC11 },
        &path,
    )
    .map_err(|error| {
        anyhow!("{error}\ncheck that `{cc}` compiles {} as C, with the same -I and -D", header.display())
    })?;
    let declared = &Declarations::of(&parsed.unit);

    let named = || {
        (0..declared.structs.len()).filter(|&place| {
            declared.structs[place].name.is_some() && declared.structs[place].members.is_some()
        })
    };
    let find = |name: &String| {
        named()
            .find(|&place| names(declared, place).any(|own| own == name))
            .with_context(|| format!("no struct {name:?} is defined; check its name"))
    };
    let is_own = |&place: &usize| {
        lang_c::loc::get_location_for_offset(&parsed.source, declared.structs[place].offset).1.is_empty()
    };
    let mut wanted: Vec<usize> = if arguments.structs.is_empty() {
        named().filter(is_own).collect()
    } else {
        arguments.structs.iter().map(find).collect::<Result<_, _>>()?
    };
    wanted.sort_unstable();
    wanted.dedup();
    ensure!(
        !wanted.is_empty(),
        "{} defines no struct; name one of another header with --struct",
        header.display()
    );
    let constant =
        format!("slabwire_typemap_{}", names(declared, wanted[0]).next().context("a struct has no name")?);
    Typemap {
        declared,
        arguments,
        wanted,
        unused: arguments.length.iter().chain(&arguments.skip).collect(),
        constant,
    }
    .write()
}

/// Returns the names by which a struct is known: its typedef and its tag.
fn names(declared: &Declarations, place: usize) -> impl Iterator<Item = &String> {
    let found = &declared.structs[place];
    found.name.iter().map(|(name, _)| name).chain(&found.tag)
}

impl<'a> Typemap<'a> {
    fn write(mut self) -> anyhow::Result<String> {
        let mut members = String::new();
        let mut values = String::new();
        let mut macros = String::new();
        let constant = self.constant.clone();
        let mut next = 0;
        while let Some(&place) = self.wanted.get(next) {
            let (name, spelling) =
                self.declared.structs[place].name.as_ref().context("a struct has no name")?;
            let fields = self.fields(place, place, "")?;
            ensure!(!fields.is_empty(), "{name} has no field left to send; skip the fields that lead to it");
            members += &format!(
                "    slabwire_record record_{name};\n    slabwire_field fields_{name}[{}];\n",
                fields.len()
            );
            values += &format!(
                "    {{sizeof({spelling}), {}, {constant}.fields_{name}}},\n    {{\n{}    }},\n",
                fields.len(),
                fields.concat()
            );
            macros += &format!("#define {name}_record ({constant}.record_{name})\n");
            next += 1;
        }
        if let Some(unused) = self.unused.first() {
            bail!("{unused:?} matches no field; write --skip STRUCT.FIELD, or --length STRUCT.POINTER=COUNT");
        }
        let guard = constant.to_uppercase();
        Ok(format!(
            "/* Written by `slabwire typemap`. Include it after the header that declares the structs. */\n\
             #ifndef {guard}_H\n#define {guard}_H\n\n#include <slabwire.h>\n\n\
             static const struct {{\n{members}}} {constant} = {{\n{values}}};\n\n{macros}\n#endif\n"
        ))
    }

    /// Returns one line of C for each field of the struct `inner`. That is either `outer` itself, or a struct inside
    /// `outer` that has no type name.
    fn fields(&mut self, outer: usize, inner: usize, prefix: &str) -> anyhow::Result<Vec<String>> {
        let declared = self.declared;
        let mut lines = Vec::new();
        let members = declared.structs[inner].members.as_deref().unwrap_or_default();
        for (name, member) in members {
            let path = format!("{prefix}{name}");
            let is_length = self
                .options(&self.arguments.length, outer)
                .any(|(_, option)| option.split_once('=').is_some_and(|(_, count)| count == path));
            if let Some((whole, _)) =
                self.options(&self.arguments.skip, outer).find(|(_, skipped)| *skipped == path)
            {
                self.unused.remove(whole);
                continue;
            }
            match member {
                _ if is_length => {}
                &Type::Struct(place) if declared.structs[place].name.is_none() => {
                    lines.extend(self.fields(
                        outer,
                        place,
                        &if name.is_empty() { path } else { format!("{path}.") },
                    )?);
                }
                _ => lines.push(self.field(outer, &path, member, |count| {
                    members
                        .iter()
                        .find(|(name, _)| format!("{prefix}{name}") == count)
                        .map(|(_, found)| found)
                })?),
            }
        }
        Ok(lines)
    }

    fn field(
        &mut self,
        outer: usize,
        path: &str,
        mut member: &Type,
        sibling: impl Fn(&str) -> Option<&'a Type>,
    ) -> anyhow::Result<String> {
        let (name, spelling) = self.declared.structs[outer].name.as_ref().context("a struct has no name")?;
        let unsupported = |what: &str| {
            anyhow!("{name}.{path} is {what}, which cannot be sent; leave it out with --skip {name}.{path}")
        };
        let size_of = |path: &str| format!("sizeof((({spelling} *)0)->{path})");
        let mut element = path.to_owned();
        while let Type::Array(inner) = member {
            member = inner;
            element += "[0]";
        }
        let count =
            if element == path { "0".into() } else { format!("{} / {}", size_of(path), size_of(&element)) };
        let length = self
            .options(&self.arguments.length, outer)
            .find_map(|(whole, option)| Some((whole, option.strip_prefix(path)?.strip_prefix('=')?)));
        let (form, target, counter) = match (member, length.filter(|_| element == path)) {
            (Type::Pointer(target), Some((whole, counter))) => {
                self.unused.remove(whole);
                let Some(&Type::Integer { is_signed }) = sibling(counter) else {
                    bail!("{name} has no integer {counter:?} beside {path}; check --length")
                };
                let counter =
                    format!("offsetof({spelling}, {counter}), {}", integer(is_signed, &size_of(counter)));
                element += "[0]";
                match &**target {
                    Type::Pointer(node) if matches!(**node, Type::Struct(_)) => ("LINKS", &**node, counter),
                    target => ("LIST", target, counter),
                }
            }
            (Type::Pointer(target), _) => match **target {
                Type::Struct(_) => ("LINK", &**target, "0, 0".into()),
                Type::Char if element == path => ("TEXT", &Type::Char, "0, 0".into()),
                Type::Unsupported(what) => return Err(unsupported(&format!("a pointer to {what}"))),
                _ if element != path => return Err(unsupported("an array of pointers to values")),
                _ => bail!(
                    "{name}.{path} is a pointer with no length; name the field that has it with --length {name}.{path}=COUNT, or use --skip"
                ),
            },
            _ => ("VALUE", member, "0, 0".into()),
        };
        let (code, record) = match *target {
            Type::Integer { is_signed } => (integer(is_signed, &size_of(&element)), "NULL".into()),
            Type::Char => ("SLABWIRE_UINT8".into(), "NULL".into()),
            Type::Number(code) => (code.into(), "NULL".into()),
            Type::Struct(place) => {
                let found = &self.declared.structs[place];
                let (inner, _) = found
                    .name
                    .as_ref()
                    .filter(|_| found.members.is_some())
                    .ok_or_else(|| unsupported("made of a struct with no name or no definition"))?;
                self.wanted.extend((!self.wanted.contains(&place)).then_some(place));
                ("0".into(), format!("&{}.record_{inner}", self.constant))
            }
            Type::Unsupported(what) => return Err(unsupported(what)),
            Type::Pointer(_) | Type::Array(_) => return Err(unsupported("a list of pointers or arrays")),
        };
        Ok(format!(
            "        {{\"{path}\", offsetof({spelling}, {path}), {code}, SLABWIRE_{form}, {count}, {record}, {counter}}},\n"
        ))
    }

    /// Returns the options that name this struct. Each comes whole, and also without the struct's name.
    fn options(
        &self,
        options: &'a [String],
        place: usize,
    ) -> impl Iterator<Item = (&'a String, &'a str)> + use<'a> {
        let declared = self.declared;
        options.iter().filter_map(move |whole| {
            whole
                .split_once('.')
                .filter(|(name, _)| names(declared, place).any(|own| own == name))
                .map(|(_, rest)| (whole, rest))
        })
    }
}

fn integer(is_signed: bool, size: &str) -> String {
    format!("SLABWIRE_{}({size})", if is_signed { "SIGNED" } else { "UNSIGNED" })
}
