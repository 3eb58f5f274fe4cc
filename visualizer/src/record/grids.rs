//! The geometry of a variable that lies on a grid: an even, a stretched or a curved one.

use slabwire::{Step, Variable};

use super::geometry::{Cells, Geometry, Image, Points, each_index, turned};
use super::region::Span;
use crate::field;
use crate::rulers;
use crate::source::Source;
use crate::subject::AXIS_NAMES;

/// Returns where the selected values lie. Only a variable's first three axes span space.
pub fn geometry(
    step: &Step,
    variable: &Variable,
    spans: &[Span],
    source: &mut Source,
) -> slabwire::Result<Geometry> {
    let mut notes = field::mismatches(variable);
    let rulers = rulers::of(step, variable, false, source, &mut notes)?;
    notes.into_iter().for_each(|note| source.warn_once(format!("{:?}: {note}", variable.name())));
    // A grid with fewer than three axes gets slower ones, each with a single point.
    let added = 3 - rulers.len().min(3);
    let mut indices = [(); 3].map(|()| vec![0]);
    let mut positions = [(); 3].map(|()| vec![0.0]);
    let mut spacings = [Some(1.0); 3];
    for (axis, (ruler, span)) in (added..3).zip(rulers.iter().zip(spans)) {
        indices[axis] = span.indices(ruler.count).collect();
        positions[axis] = indices[axis].iter().map(|&index| ruler.position(index)).collect();
        spacings[axis] = ruler.spacing().map(|spacing| spacing * span.step as f64);
    }
    let directions = directions(variable);
    let counts = indices.each_ref().map(Vec::len);
    let mut curved = [None, None, None];
    if rulers.len() <= 3 {
        let find = |name: &str| step.variables().find(|own| own.name() == name);
        for (slot, coordinate) in curved[added..].iter_mut().zip(field::curved_coordinates(variable, find)) {
            if let Some(coordinate) = coordinate {
                *slot = Some((coordinate.shape(), source.positions(step, coordinate)?));
            }
        }
    }
    let points = if curved.iter().any(Option::is_some) {
        let position = |axis: usize, index: [usize; 3]| match &curved[axis] {
            Some((shape, values)) => {
                let own_axes = (3 - shape.len()..3).zip(*shape);
                values[own_axes.fold(0, |place, (axis, extent)| place * extent + indices[axis][index[axis]])]
            }
            None => positions[axis][index[axis]],
        };
        let points =
            each_index(counts).map(|index| turned([0, 1, 2].map(|axis| position(axis, index)), directions));
        Points::listed(&Vec::from_iter(points))
    } else if let [Some(slow), Some(middle), Some(fast)] = spacings {
        let axes = [0, 1, 2].map(|axis| (positions[axis][0], [slow, middle, fast][axis], counts[axis]));
        return Ok(Geometry::Image(Image { axes, directions }));
    } else {
        Points::Product { positions, directions }
    };
    Ok(Geometry::Unstructured { points, cells: Cells::Grid(counts) })
}

/// Returns which of VTK's x, y and z each of the three axes is. The last is x, unless `dims` names them all after VTK's.
fn directions(variable: &Variable) -> [usize; 3] {
    let dims = field::dims(variable).unwrap_or_default();
    let named =
        dims.iter().filter_map(|dim| AXIS_NAMES.iter().position(|axis| dim.eq_ignore_ascii_case(axis)));
    let named = Vec::from_iter(named);
    let all = Vec::from_iter([2, 1, 0].into_iter().filter(|axis| !named.contains(axis)).chain(named.clone()));
    all.try_into().ok().filter(|_| named.len() == dims.len()).unwrap_or([2, 1, 0])
}
