//! VTKHDF's `ImageData`.

use hdf5_metno::{Group, Result};

use super::attributes;
use crate::record::geometry::{Image, turned};

/// Writes the attributes that place the image. `Direction` turns each of its axes the right way.
pub fn describe(root: &Group, image: &Image) -> Result<()> {
    let Image { axes, directions } = image;
    let order = order(image);
    let extent = order.map(|axis| [0, axes[axis].2 as i64 - 1]);
    let direction = [0, 1, 2]
        .map(|world| order.map(|axis| if directions[axis] == world { axes[axis].1.signum() } else { 0.0 }));
    attributes::write_word(root, "Type", b"ImageData")?;
    attributes::list(root, "WholeExtent", extent.as_flattened())?;
    attributes::list(root, "Origin", &turned(axes.map(|(first, ..)| first), *directions))?;
    attributes::list(root, "Spacing", &order.map(|axis| axes[axis].1.abs()))?;
    attributes::list(root, "Direction", direction.as_flattened())
}

/// The shape of one step of a dataset, without its components.
pub fn sides(image: &Image) -> Vec<usize> {
    let sides = Vec::from_iter(image.counts().into_iter().filter(|&count| count > 1));
    if sides.is_empty() { vec![1] } else { sides }
}

/// Returns the order of the image's axes, with the fastest first. VTK wants the axes that have one point last.
fn order(image: &Image) -> [usize; 3] {
    let mut order = [2, 1, 0];
    order.sort_by_key(|&axis| image.axes[axis].2 == 1);
    order
}
