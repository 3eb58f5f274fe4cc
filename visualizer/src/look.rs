//! How values become colours, and from where a volume is seen. The page keeps the same in its address.

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::colours::{self, MAPS};
use crate::ruler::Ruler;
use crate::view::View;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct DisplayOptions {
    pub colours: String,
    /// The values at the ends of the colour bar. Without it, the frame's own range is used.
    pub range: Option<(f64, f64)>,
    pub log: bool,
    /// Whether pictures fill their panels, whatever the domain's proportions.
    pub stretch: bool,
    /// The viewer's angle around axis 0, in radians.
    pub azimuth: f64,
    /// The viewer's angle above the plane across axis 0, in radians.
    pub elevation: f64,
    pub zoom: f64,
    /// The level of the isosurface, from 0 to 1. Without it, the volume is drawn translucent.
    pub surface: Option<f64>,
    /// The value of the isosurface. If it is given, it stands in for the level.
    pub isovalue: Option<f64>,
    /// The corners of the transfer function: levels in rising order, each with an opacity from 0 to 1.
    pub opacity: Vec<(f64, f64)>,
}

/// Maps one range of values to colours.
pub struct Scale {
    pub ends: (f64, f64),
    pub colours: Vec<[u8; 3]>,
    pub log: bool,
    /// How the scale differs from what was asked for, or hides values.
    pub note: Option<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Saved {
    view: View,
    look: DisplayOptions,
}

/// Reads a view and a look from the page's address, or from the JSON in that address.
pub fn from_address(address: &str) -> anyhow::Result<(View, DisplayOptions)> {
    let json = match address.split_once("#view=") {
        Some((_, encoded)) => {
            serde_urlencoded::from_str::<Vec<(String, String)>>(&format!("={encoded}"))?.remove(0).1
        }
        None => address.to_owned(),
    };
    let saved: Saved =
        serde_json::from_str(&json).context("give the page's whole address, with the part after #")?;
    Ok((saved.view, saved.look))
}

impl Default for DisplayOptions {
    fn default() -> Self {
        let opacity = vec![(0.0, 0.0), (0.35, 0.0), (1.0, 0.9)];
        Self {
            colours: MAPS[0].0.into(),
            range: None,
            log: false,
            azimuth: 0.6,
            elevation: 0.45,
            zoom: 1.0,
            surface: None,
            isovalue: None,
            stretch: false,
            opacity,
        }
    }
}

impl DisplayOptions {
    /// Returns the scale for values whose own range is `own`. A logarithmic scale that would reach 0 starts six powers of
    /// ten below its top instead. The page's `scale.js` follows the same rules.
    pub fn scale(&self, own: Option<(f64, f64)>) -> Scale {
        let (low, high) = self.range.filter(|(low, high)| low < high).or(own).unwrap_or((0.0, 1.0));
        let log = self.log && high > 0.0;
        let map = MAPS.iter().find(|(name, _)| *name == self.colours).unwrap_or(&MAPS[0]);
        let note = match own {
            _ if self.log && !log => Some("Log is off, since the range has nothing above zero."),
            Some((least, _)) if log && least <= 0.0 => {
                Some("Values at or below zero have the lowest colour.")
            }
            _ => None,
        };
        Scale {
            ends: (if log && low <= 0.0 { 10f64.powf(high.log10().ceil() - 6.0) } else { low }, high),
            colours: colours::table(map.1),
            log,
            note,
        }
    }

    /// Returns the level at which the isosurface lies, if one is wanted. Off the scale, no cell reaches it.
    pub fn surface_level(&self, scale: &Scale) -> Option<f64> {
        let level = |value| if scale.has_inside(value) { scale.level(value) } else { 2.0 };
        self.isovalue.map(level).or(self.surface)
    }

    /// Returns the unit vectors that point toward the viewer, to the right, and up. The projection is parallel.
    /// Along an axis that is mirrored, the indices run the other way.
    pub fn basis(&self, is_mirrored: [bool; 3]) -> [[f64; 3]; 3] {
        let (sin, cos) = self.azimuth.sin_cos();
        let (rise, flat) = self.elevation.sin_cos();
        let basis = [[rise, flat * sin, flat * cos], [0.0, cos, -sin], [flat, -rise * sin, -rise * cos]];
        basis.map(|vector| {
            std::array::from_fn(|axis| if is_mirrored[axis] { -vector[axis] } else { vector[axis] })
        })
    }

    /// Whether these axes are drawn at equal lengths. Lengths in different units have no proportion to keep.
    pub fn stretches(&self, rulers: &[&Ruler]) -> bool {
        let is_angle = |ruler: &Ruler| ruler.units.as_ref().is_some_and(|units| units.starts_with("degree"));
        self.stretch
            || rulers
                .windows(2)
                .any(|pair| pair[0].units != pair[1].units && !pair.iter().all(|own| is_angle(own)))
    }

    pub fn opacity_at(&self, level: f64) -> f64 {
        let after = self.opacity.partition_point(|corner| corner.0 <= level);
        match (after.checked_sub(1).map(|before| self.opacity[before]), self.opacity.get(after)) {
            (Some((from, low)), Some((to, high))) => low + (high - low) * (level - from) / (to - from),
            (Some((_, only)), None) | (None, Some(&(_, only))) => only,
            (None, None) => 0.0,
        }
    }
}

impl Scale {
    /// Returns where a value lies on the scale, from 0 to 1, or NaN if it is not finite.
    pub fn level(&self, value: f64) -> f64 {
        // Values are halved, so that the span between two huge ones stays finite.
        let warp = |value: f64| if self.log { value.max(f64::MIN_POSITIVE).ln() } else { value / 2.0 };
        let level = (warp(value) - warp(self.ends.0)) / (warp(self.ends.1) - warp(self.ends.0));
        if !value.is_finite() {
            f64::NAN
        } else if level > 0.0 {
            level.min(1.0)
        } else {
            0.0
        }
    }

    pub fn colour(&self, level: f64) -> [u8; 3] {
        self.colours[((level * 256.0) as usize).min(255)]
    }

    pub fn has_inside(&self, value: f64) -> bool {
        self.ends.0 < value && value < self.ends.1
    }

    /// Returns the value at a level.
    pub fn value(&self, level: f64) -> f64 {
        let (low, high) = self.ends;
        if self.log { low.powf(1.0 - level) * high.powf(level) } else { low * (1.0 - level) + high * level }
    }
}
