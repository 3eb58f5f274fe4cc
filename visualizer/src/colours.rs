//! Perceptually uniform colour maps.

use colorous::Gradient;

/// The maps by name. The first is the default.
pub const MAPS: [(&str, Gradient); 5] = [
    ("viridis", colorous::VIRIDIS),
    ("inferno", colorous::INFERNO),
    ("magma", colorous::MAGMA),
    ("plasma", colorous::PLASMA),
    ("cividis", colorous::CIVIDIS),
];

/// The colour of cells that have no finite value. It is in none of the maps.
pub const NO_VALUE: [u8; 3] = [0xc8, 0xc8, 0xd0];

/// A map's 256 colours, from low to high.
pub fn table(map: Gradient) -> Vec<[u8; 3]> {
    (0..256).map(|level| map.eval_rational(level, 256).into_array()).collect()
}
