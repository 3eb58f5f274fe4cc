//! Checks the hand-written headers against the functions, structs and constants of the Rust source.
//!
//! cbindgen translates the Rust source to C++. The C++ compiler then compares that with the headers, by the rules in
//! `agreement.hpp`. `slabwire_mpi.h` has no part in Rust, and is left out.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

const HEADERS: &str = concat!(
    include_str!("../include/slabwire.h"),
    include_str!("../include/waitio.h"),
    include_str!("../include/waitio_mpi.h"),
);

/// Each struct's name in the headers, and in Rust.
const STRUCTS: [(&str, &str); 19] = [
    ("slabwire_array", "CArray"),
    ("slabwire_attribute", "CAttribute"),
    ("slabwire_axis", "CAxis"),
    ("slabwire_block", "CBlock"),
    ("slabwire_cells", "CCells"),
    ("slabwire_envelope", "Envelope"),
    ("slabwire_field", "CField"),
    ("slabwire_filter", "CFilter"),
    ("slabwire_reducer", "CReduction"),
    ("slabwire_stats", "CStats"),
    ("slabwire_found", "CFound"),
    ("slabwire_mesh_selection", "CMeshSelection"),
    ("slabwire_parameter", "CParameter"),
    ("slabwire_piece", "CPiece"),
    ("slabwire_place", "Place"),
    ("slabwire_record", "CRecord"),
    ("slabwire_step", "CStep"),
    ("slabwire_summary", "Summary"),
    ("slabwire_variable", "CVariable"),
];

/// Each type whose fields C does not see, with its name in Rust.
const OPAQUE_TYPES: [(&str, &str); 7] = [
    ("slabwire_distribution", "Distribution"),
    ("slabwire_group", "CGroup"),
    ("slabwire_reader", "CReader"),
    ("slabwire_request", "Pending"),
    ("slabwire_selection", "Selection"),
    ("slabwire_writer", "Writer"),
    ("waitio_req_t", "Request"),
];

/// The macros that Rust has no constant for: guards, other names for a constant, and values that C works out.
const ONLY_IN_C: [&str; 10] = [
    "SLABWIRE_ALL",
    "SLABWIRE_EVERY",
    "SLABWIRE_FOREVER",
    "SLABWIRE_H",
    "SLABWIRE_SIGNED",
    "SLABWIRE_UNSIGNED",
    "WAITIO_MPI_",
    "WAITIO_MPI_DOUBLE_PRECISION",
    "WAITIO_MPI_H",
    "WAITIO_MPI_INTEGER",
];

/// What cbindgen makes of the Rust source, in the namespace `rust`.
static GENERATED: LazyLock<String> = LazyLock::new(|| {
    let expanded = tempfile::NamedTempFile::new().unwrap();
    fs::write(&expanded, functions_from_macro()).unwrap();
    let config = cbindgen::Config {
        namespace: Some("rust".into()),
        usize_is_size_t: true,
        documentation: false,
        no_includes: true,
        ..Default::default()
    };
    // `on_exit` belongs to the C library, and `agreement.hpp` defines the others.
    let excluded = ["on_exit", "Arc", "Box", "MaybeUninit", "Option"];
    let builder = cbindgen::Builder::new().with_config(config);
    let builder = excluded.into_iter().fold(builder, cbindgen::Builder::exclude_item);
    let builder = builder.with_src(concat!(env!("CARGO_MANIFEST_DIR"), "/src/lib.rs")).with_src(&expanded);
    let mut code = Vec::new();
    builder.generate().unwrap().write(&mut code);
    // With C's linkage, these functions would clash with those of the headers in spite of the namespace.
    String::from_utf8(code).unwrap().replace("extern \"C\"", "extern \"C++\"")
});

/// cbindgen does not expand macros, so this spells out the two C functions of each entry in `export_spellings!`.
fn functions_from_macro() -> String {
    let mut functions = String::new();
    for line in include_str!("../src/waitio/mpi.rs").lines() {
        if let Some((names, parameters)) = line.split_once("_ (")
            && names.starts_with("    waitio_mpi_")
        {
            let parameters = parameters.trim_end_matches('{');
            for name in names.split_whitespace().take(2) {
                functions += &format!("#[no_mangle] extern \"C\" fn {name}({parameters} -> c_int {{}}\n");
            }
        }
    }
    functions
}

/// Runs the C++ compiler, and returns its output or else its messages.
fn compile(code: &str, flags: &[&str]) -> Result<String, String> {
    let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    fs::write(&source, code).unwrap();
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-I", concat!(env!("CARGO_MANIFEST_DIR"), "/include")]);
    let output = compiler.args(flags).arg(source.path()).output().expect("this test needs a C++ compiler");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn is_separator(letter: char) -> bool {
    !letter.is_alphanumeric() && letter != '_'
}

fn is_constant(name: &str) -> bool {
    name == name.to_uppercase()
}

/// Returns the names of the library's functions and constants in some code that has no comments.
fn names_in(code: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for word in code.split_inclusive(is_separator) {
        let name = word.trim_end_matches(is_separator);
        let is_ours =
            ["slabwire_", "waitio_", "SLABWIRE_", "WAITIO_MPI_"].iter().any(|own| name.starts_with(own));
        // Only the Fortran module calls these, and it declares them itself.
        let is_for_fortran = name.contains("fortran_");
        if is_ours
            && (is_constant(name) || word.ends_with('('))
            && !is_for_fortran
            && !ONLY_IN_C.contains(&name)
        {
            names.insert(name);
        }
    }
    names
}

/// Returns the names of a Rust struct's fields, in their order.
fn fields_of(rust: &str) -> Vec<&'static str> {
    let (_, rest) = GENERATED.split_once(&format!("struct {rust} {{\n")).expect(rust);
    let declarations = rest.lines().take_while(|line| *line != "};");
    declarations
        .map(|line| line.split(['[', ';']).next().unwrap().rsplit(is_separator).next().unwrap())
        .collect()
}

/// Returns the C++ expression for the number that the headers give a constant.
fn value_in_c(name: &str) -> String {
    match name {
        "SLABWIRE_INDEX" => format!("slabwire_axis {name}(0).kind"),
        "SLABWIRE_SLICE" => format!("slabwire_axis {name}(0, 0, 0).kind"),
        "SLABWIRE_SLAB" => format!("slabwire_axis {name}(0, 0, 0, 0).kind"),
        "SLABWIRE_SHARE" | "SLABWIRE_ELLIPSIS" => format!("slabwire_axis {name}.kind"),
        _ => name.to_owned(),
    }
}

/// Compares `headers` with the Rust source. The error says what differs.
fn compare_with_rust(headers: &str) -> Result<(), String> {
    let names = names_in(&GENERATED);
    let preprocessed = compile(headers, &["-E", "-dD", "-P"])?;
    let unmatched = Vec::from_iter(names.symmetric_difference(&names_in(&preprocessed)).copied());
    if !unmatched.is_empty() {
        return Err(format!("only one side has {unmatched:?}"));
    }

    let mut program = include_str!("agreement.hpp").to_owned();
    for (_, rust) in STRUCTS.iter().chain(&OPAQUE_TYPES) {
        program += &format!("namespace rust {{ struct {rust}; }}\n");
    }
    program += &GENERATED;
    // The headers' macros would hide the Rust constants of the same names.
    for name in names.iter().filter(|name| is_constant(name)) {
        program += &format!("\nconstexpr auto rust_{name} = rust::{name};\n");
    }
    program += headers;
    for (c, rust) in STRUCTS.iter().chain(&OPAQUE_TYPES) {
        program += &format!("template <> constexpr bool agree<{c}, rust::{rust}> = true;\n");
    }

    let mut demand = |what: &str, condition: &str| {
        program += &format!("static_assert({condition}, \"{what} differs\");\n");
    };
    for name in names {
        if is_constant(name) {
            demand(name, &format!("{} == rust_{name}", value_in_c(name)));
        } else {
            demand(name, &format!("agree<decltype({name}), decltype(rust::{name})>"));
        }
    }
    for (c, rust) in STRUCTS {
        let fields = fields_of(rust);
        // This compiles only if the header's struct has as many fields, so none can hide in the padding.
        let bind_all = format!("auto [{}] = {c}{{}};", fields.join(", "));
        demand(c, &format!("[] {{ {bind_all} return sizeof({c}) == sizeof(rust::{rust}); }}()"));
        for field in fields {
            // `type` is a keyword in Rust.
            let in_c = if field == "element" { "type" } else { field };
            let what = format!("{c}.{in_c}");
            demand(&what, &format!("offsetof({c}, {in_c}) == offsetof(rust::{rust}, {field})"));
            demand(&what, &format!("agree<decltype({c}::{in_c}), decltype(rust::{rust}::{field})>"));
        }
    }
    demand("waitio_req_t", "sizeof(waitio_req_t) == sizeof(rust::Request)");
    demand("WAITIO_MPI_INTEGER", "WAITIO_MPI_INTEGER == WAITIO_MPI_INT");
    demand("WAITIO_MPI_DOUBLE_PRECISION", "WAITIO_MPI_DOUBLE_PRECISION == WAITIO_MPI_DOUBLE");
    compile(&program, &["-fsyntax-only"]).map(drop)
}

#[test]
fn the_headers_agree_with_the_rust_source() {
    compare_with_rust(HEADERS).unwrap_or_else(|differences| panic!("{differences}"));
}

#[test]
fn a_name_that_only_one_side_has_is_found() {
    let headers = HEADERS
        .replace("slabwire_ack(", "slabwire_nod(")
        .replace("SLABWIRE_MAX }", "SLABWIRE_MAX, SLABWIRE_OR }");
    let expected = r#"only one side has ["SLABWIRE_OR", "slabwire_ack", "slabwire_nod"]"#;
    assert_eq!(compare_with_rust(&headers).unwrap_err(), expected);
}

#[test]
fn a_changed_prototype_field_or_constant_is_found() {
    let changes = [
        (
            "slabwire_begin_step",
            "begin_step(slabwire_writer *writer, double",
            "begin_step(slabwire_writer *, float",
        ),
        ("slabwire_type_size", "type_size(int type, size_t *", "type_size(int type, int *"),
        ("slabwire_ack", "ack(slabwire_reader *", "ack(slabwire_writer *"),
        ("slabwire_pause", "pause(slabwire_reader *", "pause(const slabwire_reader *"),
        ("slabwire_reader_close", "close(slabwire_reader **", "close(slabwire_reader *"),
        ("slabwire_resume", "resume(", "resume(int extra, "),
        ("slabwire_launch_id", "uint64_t slabwire_launch_id", "int slabwire_launch_id"),
        ("waitio_init", "waitio_init(int", "waitio_init(double"),
        ("WAITIO_MPI_Bcast", "Bcast, void *buf, int", "Bcast, void *buf, size_t"),
        ("slabwire_parameter.low", "value, low, high;", "value, high, low;"),
        ("slabwire_envelope.tag", "int64_t tag;", "double tag;"),
        ("waitio_req_t", "opaque[22]", "opaque[20]"),
        ("SLABWIRE_SPOOL", "SLABWIRE_SPOOL = 18", "SLABWIRE_SPOOL = 21"),
        ("SLABWIRE_SHARE", "SLABWIRE_SHARE {4", "SLABWIRE_SHARE {6"),
        ("WAITIO_MPI_MIN", "WAITIO_MPI_MIN 524291", "WAITIO_MPI_MIN 524292"),
    ];
    let headers = changes.iter().fold(HEADERS.to_owned(), |headers, (_, old, new)| headers.replace(old, new));
    let differences = compare_with_rust(&headers).unwrap_err();
    for (name, ..) in changes {
        assert!(differences.contains(&format!("{name} differs")), "{name}: {differences}");
    }
}
