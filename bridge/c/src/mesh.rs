//! The calls for meshes, particles and adaptive grids.

use std::ffi::c_int;

use slabwire::{Block, CellType, Error, MeshSelection, Piece, Result, Writer};

use crate::arguments::{List, Out, Text, given, open, timeout};
use crate::block::CBlock;
use crate::reader::ReaderHandle;
use crate::record::element_type;
use crate::status::call;
use crate::writer::{WriterHandle, block_with_place};

#[repr(C)]
struct CCells {
    name: Text,
    count: usize,
    nodes: List<u8>,
}

#[repr(C)]
struct CPiece<'a> {
    points: Option<&'a CBlock>,
    cells: List<CCells>,
    cell_lists: usize,
    node_type: c_int,
    first_node: c_int,
    global_ids: Option<&'a CBlock>,
    ghosts: Option<&'a CBlock>,
}

#[repr(C)]
struct CFilter {
    field: Text,
    low: f64,
    high: f64,
}

#[repr(C)]
struct CMeshSelection {
    fields: List<Text>,
    field_count: usize,
    low: List<f64>,
    high: List<f64>,
    origin: List<f64>,
    normal: List<f64>,
    filters: List<CFilter>,
    filter_count: usize,
    surface: c_int,
    share: c_int,
    first_node: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_cell_nodes(name: Text, nodes: Out<usize>) -> c_int {
    call(|| {
        given(nodes, "place for the count")?.write(name.get("cell type")?.parse::<CellType>()?.nodes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_static_mesh(writer: WriterHandle, name: Text, piece: Option<&CPiece>) -> c_int {
    call(|| put_piece(writer, Writer::put_static_mesh, name, piece))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_mesh(writer: WriterHandle, name: Text, piece: Option<&CPiece>) -> c_int {
    call(|| put_piece(writer, Writer::put_mesh, name, piece))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_field(
    writer: WriterHandle,
    mesh: Text,
    field: Text,
    values: Option<&CBlock>,
    on: Text,
) -> c_int {
    call(|| {
        let writer = open(writer, "writer")?;
        let on = on.get("place of the field")?.parse()?;
        writer.put_field(mesh.get("mesh")?, field.get("field")?, given(values, "block")?.get()?, on)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_put_level(
    writer: WriterHandle,
    name: Text,
    level: c_int,
    block: Option<&CBlock>,
    shape: List<usize>,
    start: List<usize>,
) -> c_int {
    call(|| {
        let writer = open(writer, "writer")?;
        let level = usize::try_from(level)
            .map_err(|_| Error::Invalid(format!("the level is {level}; count levels from 0")))?;
        let (block, shape, start) = block_with_place(block, &shape, &start)?;
        writer.put_level(name.get("name")?, level, block, shape, start)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_subscribe_mesh(
    reader: ReaderHandle,
    label: Text,
    name: Text,
    selection: Option<&CMeshSelection>,
) -> c_int {
    call(|| {
        let reader = &mut open(reader, "reader")?.reader;
        reader.subscribe_mesh_as(label.get("label")?, name.get("name")?, or_whole(selection)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_get_mesh(
    reader: ReaderHandle,
    label: Text,
    name: Text,
    selection: Option<&CMeshSelection>,
    seconds: f64,
) -> c_int {
    call(|| {
        let reader = open(reader, "reader")?;
        let label = label.get("label")?;
        let mesh = reader.step()?.get_mesh(name.get("name")?, &or_whole(selection)?, timeout(seconds)?)?;
        reader.hold_mesh(label, mesh);
        Ok(())
    })
}

fn put_piece(
    writer: WriterHandle,
    put: fn(&mut Writer, &str, Piece) -> Result<()>,
    name: Text,
    given_piece: Option<&CPiece>,
) -> Result<()> {
    let writer = open(writer, "writer")?;
    let CPiece { points, cells, cell_lists, node_type, first_node, global_ids, ghosts } =
        given(given_piece, "piece")?;
    let mut lists = Vec::new();
    for CCells { name, count, nodes } in cells.get(*cell_lists, "list of cells")? {
        let cell_type: CellType = name.get("cell type")?.parse()?;
        lists.push((cell_type, [*count, cell_type.nodes()], nodes));
    }
    let mut piece = Piece::new(given(*points, "block of points")?.get()?);
    for (cell_type, count, nodes) in &lists {
        let element = element_type(*node_type)?;
        let bytes = nodes.get(count[0].saturating_mul(count[1] * element.size()), "list of nodes")?;
        piece = piece.cells(*cell_type, Block::from_bytes(bytes, element, count));
    }
    if let Some(ids) = global_ids {
        piece = piece.global_ids(ids.get()?);
    }
    if let Some(flags) = ghosts {
        piece = piece.ghosts(flags.get()?);
    }
    put(writer, name.get("name")?, if is_one(*first_node)? { piece.numbered_from_one() } else { piece })
}

fn or_whole(given_selection: Option<&CMeshSelection>) -> Result<MeshSelection> {
    let mut selection = MeshSelection::all();
    let Some(own) = given_selection else { return Ok(selection) };
    if let Some(fields) = own.fields.optional(own.field_count, "list of fields")? {
        selection =
            selection.fields(fields.iter().map(|field| field.get("field")).collect::<Result<Vec<_>>>()?);
    }
    if let Some([low, high]) = vectors([&own.low, &own.high], "box's other corner")? {
        selection = selection.within(low, high);
    }
    if let Some([origin, normal]) = vectors([&own.origin, &own.normal], "plane's origin or normal")? {
        selection = selection.cut_by(origin, normal);
    }
    for CFilter { field, low, high } in own.filters.get(own.filter_count, "list of filters")? {
        selection = selection.filter(field.get("field")?, *low..=*high);
    }
    selection = if own.surface != 0 { selection.surface() } else { selection };
    selection = if own.share != 0 { selection.share() } else { selection };
    Ok(if is_one(own.first_node)? { selection.numbered_from_one() } else { selection })
}

/// Returns both vectors, or nothing if both are NULL.
fn vectors(pair: [&List<f64>; 2], what: &str) -> Result<Option<[[f64; 3]; 2]>> {
    if pair.iter().all(|vector| vector.0.is_null()) {
        return Ok(None);
    }
    let [first, second] = pair.map(|vector| vector.get(3, what).map(|parts| [parts[0], parts[1], parts[2]]));
    Ok(Some([first?, second?]))
}

fn is_one(first_node: c_int) -> Result<bool> {
    match first_node {
        0 | 1 => Ok(first_node == 1),
        _ => Err(Error::Invalid(format!("first_node is {first_node}; give 0 or 1"))),
    }
}
