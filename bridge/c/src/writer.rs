//! The writer's calls.

use std::ffi::c_int;

use slabwire::{Attribute, Block, Distribution, Error, Result, Writer};

use crate::arguments::{List, Out, Text, create, given, open};
use crate::block::CBlock;
use crate::distribution::shape_for;
use crate::options::{Place, options};
use crate::status::call;

pub type WriterHandle<'a> = Option<&'a mut Writer>;

#[repr(C)]
struct Summary {
    steps: u64,
    skipped: u64,
    spooled: u64,
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_writer_open(
    writer: Out<Option<Box<Writer>>>,
    file: Text,
    job: Text,
    place: Option<&Place>,
    settings: Text,
) -> c_int {
    call(|| create(writer, || Writer::open(file.path()?, options(job, place, settings)?)))
}

fn describe(writer: WriterHandle, variable: Text, key: Text, value: Result<impl Into<Attribute>>) -> c_int {
    call(|| open(writer, "writer")?.describe(variable.get("variable")?, key.get("key")?, value?))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_describe_text(writer: WriterHandle, variable: Text, key: Text, text: Text) -> c_int {
    describe(writer, variable, key, text.get("text"))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_describe_integer(
    writer: WriterHandle,
    variable: Text,
    key: Text,
    value: i64,
) -> c_int {
    describe(writer, variable, key, Ok(value))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_describe_number(writer: WriterHandle, variable: Text, key: Text, value: f64) -> c_int {
    describe(writer, variable, key, Ok(value))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_describe_texts(
    writer: WriterHandle,
    variable: Text,
    key: Text,
    texts: List<Text>,
    count: usize,
) -> c_int {
    let texts = texts.get(count, "list of texts");
    let texts =
        texts.and_then(|texts| texts.iter().map(|text| text.get("text").map(str::to_owned)).collect());
    describe(writer, variable, key, texts.map(Attribute::Texts))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_describe_integers(
    writer: WriterHandle,
    variable: Text,
    key: Text,
    values: List<i64>,
    count: usize,
) -> c_int {
    describe(writer, variable, key, values.get(count, "list of values"))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_describe_numbers(
    writer: WriterHandle,
    variable: Text,
    key: Text,
    values: List<f64>,
    count: usize,
) -> c_int {
    describe(writer, variable, key, values.get(count, "list of values"))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_begin_step(writer: WriterHandle, time: f64) -> c_int {
    call(|| open(writer, "writer")?.begin_step((!time.is_nan()).then_some(time)))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_begin_step_at(writer: WriterHandle, index: u64, time: f64) -> c_int {
    call(|| open(writer, "writer")?.begin_step_at(index, (!time.is_nan()).then_some(time)))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_set_time(writer: WriterHandle, time: f64) -> c_int {
    call(|| open(writer, "writer")?.set_time((!time.is_nan()).then_some(time)))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_wants(writer: WriterHandle, name: Text, yes: Out<c_int>) -> c_int {
    call(|| {
        given(yes, "place for the answer")?.write(open(writer, "writer")?.wants(name.get("name")?)?.into());
        Ok(())
    })
}

/// Returns the block, the shape of its variable, and its start.
pub fn block_with_place<'a>(
    block: Option<&'a CBlock>,
    shape: &'a List<usize>,
    start: &'a List<usize>,
) -> Result<(Block<'a>, &'a [usize], &'a [usize])> {
    let block = given(block, "block")?;
    let count = block.count()?;
    match (shape.optional(count.len(), "shape")?, start.optional(count.len(), "start")?) {
        (Some(shape), Some(start)) => Ok((block.get()?, shape, start)),
        (None, None) => Ok((block.get()?, count, &[0; 32][..count.len()])),
        _ => {
            Err(Error::Invalid("a block has a shape or a start, but not both; give both, or neither".into()))
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put(
    writer: WriterHandle,
    name: Text,
    block: Option<&CBlock>,
    shape: List<usize>,
    start: List<usize>,
) -> c_int {
    call(|| {
        let writer = open(writer, "writer")?;
        let (block, shape, start) = block_with_place(block, &shape, &start)?;
        writer.put(name.get("name")?, block, shape, start)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_static(
    writer: WriterHandle,
    name: Text,
    block: Option<&CBlock>,
    shape: List<usize>,
    start: List<usize>,
) -> c_int {
    call(|| {
        let writer = open(writer, "writer")?;
        let (block, shape, start) = block_with_place(block, &shape, &start)?;
        writer.put_static(name.get("name")?, block, shape, start)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_append(writer: WriterHandle, name: Text, rows: Option<&CBlock>) -> c_int {
    call(|| open(writer, "writer")?.append(name.get("name")?, given(rows, "block")?.get()?))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_end_step(writer: WriterHandle) -> c_int {
    call(|| open(writer, "writer")?.end_step())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_abort_step(writer: WriterHandle) -> c_int {
    call(|| open(writer, "writer")?.abort_step())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_writer_close(
    writer: Option<&mut Option<Box<Writer>>>,
    summary: Out<Summary>,
) -> c_int {
    call(|| {
        let slabwire::Summary { steps, skipped, spooled, .. } =
            open(writer.and_then(Option::take), "writer")?.close()?;
        summary.map(|summary| summary.write(Summary { steps, skipped, spooled }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_writer_abort(writer: Option<&mut Option<Box<Writer>>>) -> c_int {
    call(|| open(writer.and_then(Option::take), "writer").map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_distributed(
    writer: WriterHandle,
    name: Text,
    local: Option<&CBlock>,
    shape: List<usize>,
    distribution: Option<&Distribution>,
) -> c_int {
    call(|| put_local(writer, Writer::put_distributed, name, local, shape, distribution))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_static_distributed(
    writer: WriterHandle,
    name: Text,
    local: Option<&CBlock>,
    shape: List<usize>,
    distribution: Option<&Distribution>,
) -> c_int {
    call(|| put_local(writer, Writer::put_static_distributed, name, local, shape, distribution))
}

fn put_local(
    writer: WriterHandle,
    put: fn(&mut Writer, &str, Block, &[usize], &Distribution) -> Result<()>,
    name: Text,
    local: Option<&CBlock>,
    shape: List<usize>,
    distribution: Option<&Distribution>,
) -> Result<()> {
    let writer = open(writer, "writer")?;
    let local = given(local, "block")?;
    let distribution = given(distribution, "distribution")?;
    put(
        writer,
        name.get("name")?,
        local.get()?,
        shape_for(distribution, &shape, local.count()?.len())?,
        distribution,
    )
}
