//! Checks the hand-written `slabwire.h` against the prototypes that cbindgen generates from the Rust source.
//!
//! The WaitIO headers are left out: macros export most of their functions, and cbindgen does not expand macros.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const HEADER: &str = include_str!("../include/slabwire.h");

/// The Rust name of each type that a function takes, with its name in the header.
const TYPES: [(&str, &str); 16] = [
    ("CArray", "slabwire_array"),
    ("CAxis", "slabwire_axis"),
    ("CBlock", "slabwire_block"),
    ("CGroup", "slabwire_group"),
    ("CParameter", "slabwire_parameter"),
    ("CReader", "slabwire_reader"),
    ("CRecord", "slabwire_record"),
    ("CStep", "slabwire_step"),
    ("CVariable", "slabwire_variable"),
    ("Distribution", "slabwire_distribution"),
    ("Envelope", "slabwire_envelope"),
    ("Pending", "slabwire_request"),
    ("Place", "slabwire_place"),
    ("Selection", "slabwire_selection"),
    ("Summary", "slabwire_summary"),
    ("Writer", "slabwire_writer"),
];

/// Only the Fortran module calls these functions, and it declares them itself.
fn is_for_fortran(name: &str) -> bool {
    name.starts_with("slabwire_fortran_") || name.starts_with("slabwire_gfortran_")
}

/// Returns the prototypes of the exported functions, and the type aliases that they use.
fn generate_prototypes() -> String {
    let mut config = cbindgen::Config { usize_is_size_t: true, documentation: false, ..Default::default() };
    config.export.item_types =
        vec![cbindgen::ItemType::Functions, cbindgen::ItemType::Typedefs, cbindgen::ItemType::Structs];
    config.export.exclude = TYPES.map(|(rust, _)| rust.to_owned()).into();
    config.export.rename = TYPES.map(|(rust, c)| (rust.to_owned(), c.to_owned())).into();
    let mut builder = cbindgen::Builder::new().with_config(config);
    for entry in fs::read_dir(Path::new(CRATE).join("src")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() && !path.ends_with("lib.rs") && !path.ends_with("waitio.rs") {
            builder = builder.with_src(path);
        }
    }
    let mut prototypes = Vec::new();
    builder.generate().unwrap().write(&mut prototypes);
    String::from_utf8(prototypes).unwrap()
}

fn functions_in(code: &str) -> BTreeSet<&str> {
    let words = code.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter_map(|word| word.strip_suffix('(')).filter(|name| name.starts_with("slabwire_")).collect()
}

/// Has the compiler compare each function of `header` with the Rust one. The error holds the compiler's messages.
fn compare_with_rust(header: &str) -> Result<(), String> {
    let prototypes = generate_prototypes();
    let mut program = format!("{header}{}", include_str!("agreement.hpp"));
    for name in functions_in(header) {
        program += &format!("using header_{name} = decltype({name});\n#define {name} rust_{name}\n");
    }
    program += &prototypes;
    for name in functions_in(header) {
        program +=
            &format!("static_assert(agree<header_{name}, decltype(rust_{name})>, \"{name} differs\");\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("comparison.cpp");
    fs::write(&source, program).unwrap();
    let output = Command::new("c++").args(["-std=c++17", "-fsyntax-only"]).arg(source).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

#[test]
fn the_header_declares_exactly_the_exported_functions() {
    let prototypes = generate_prototypes();
    let mut exported = functions_in(&prototypes);
    exported.retain(|name| !is_for_fortran(name));
    let declared = functions_in(HEADER);
    let undeclared = Vec::from_iter(exported.difference(&declared));
    assert!(undeclared.is_empty(), "slabwire.h does not declare {undeclared:?}");
    let missing = Vec::from_iter(declared.difference(&exported));
    assert!(missing.is_empty(), "the library does not export {missing:?}");
}

#[test]
fn each_prototype_in_the_header_agrees_with_the_rust_function() {
    compare_with_rust(HEADER).unwrap_or_else(|messages| panic!("{messages}"));
}

#[test]
fn a_changed_parameter_is_found() {
    let changes = [
        ("slabwire_begin_step", "(slabwire_writer *writer, double", "(slabwire_writer *writer, float"),
        ("slabwire_type_size", "(int type, size_t *", "(int type, int *"),
        ("slabwire_ack", "(slabwire_reader *", "(slabwire_writer *"),
        ("slabwire_pause", "(slabwire_reader *", "(const slabwire_reader *"),
        ("slabwire_reader_close", "(slabwire_reader **", "(slabwire_reader *"),
        ("slabwire_resume", "(", "(int extra, "),
    ];
    let mut header = HEADER.to_owned();
    for (name, old, new) in changes {
        header = header.replace(&format!("{name}{old}"), &format!("{name}{new}"));
    }
    let messages = compare_with_rust(&header).unwrap_err();
    for (name, ..) in changes {
        assert!(messages.contains(&format!("{name} differs")), "{name}: {messages}");
    }
}
