//! Where a variable's values lie in space: on a grid, on a mesh, or on particles. Nothing here is guessed.

use anyhow::{Context, anyhow};
use slabwire::raw::mesh_names;
use slabwire::{Attribute, ElementType, Variable};

use crate::field::{self, Kind};

/// Rows with one of these names are positions, even beside other rows of two or three numbers.
const POSITION_NAMES: [&str; 3] = ["position", "positions", "pos"];
pub const AXIS_NAMES: [&str; 3] = ["x", "y", "z"];

/// A variable, and what it lies on.
#[derive(Clone)]
pub struct Subject<'a> {
    pub variable: &'a Variable,
    pub support: Support<'a>,
}

#[derive(Clone, PartialEq)]
pub enum Support<'a> {
    Grid,
    /// The variable is a field of this mesh, or its points.
    Mesh {
        name: &'a str,
        points: &'a Variable,
        has_cells: bool,
    },
    /// The variable is appended rows, which lie at these positions.
    Particles(Positions<'a>),
}

/// The columns that hold x, y and perhaps z: whole variables, or fields of their records.
pub type Positions<'a> = Vec<(&'a Variable, Option<&'a str>)>;

/// In place of a field, this says that a column is only there to hold the place of an axis, along which all rows lie at 0.
pub const FLAT: &str = "";

/// The variables among which positions are looked for.
pub struct Subjects<'a> {
    pub variables: Vec<&'a Variable>,
    /// Those that could be positions, each with its columns and whether its name says that it is.
    candidates: Vec<(Positions<'a>, bool)>,
    /// What `--positions` names.
    flag: Option<String>,
}

impl Subject<'_> {
    /// Whether it will do as the default for the rest of a run.
    pub fn is_changing_field(&self) -> bool {
        self.kind() == Ok(Kind::Field) && !self.variable.is_static()
    }

    /// Returns how it is drawn, or why it cannot be.
    pub fn kind(&self) -> Result<Kind, String> {
        match self.support {
            Support::Grid => field::kind(self.variable).map_err(str::to_owned),
            _ => Ok(Kind::Field),
        }
    }
}

impl<'a> Subjects<'a> {
    /// The variables are sorted by name, as those of a step are.
    pub fn new(variables: impl IntoIterator<Item = &'a Variable>, flag: Option<&str>) -> Self {
        let variables = Vec::from_iter(variables.into_iter().filter(|own| !is_bookkeeping(own)));
        let rows = || variables.iter().copied().filter(|own| is_rows(own));
        let mut candidates = Vec::from_iter(rows().filter_map(positions_in));
        let axes =
            AXIS_NAMES.iter().map_while(|axis| rows().find(|own| own.name() == *axis && is_column(own)));
        let axes = Vec::from_iter(axes.map(|axis| (axis, None)));
        if axes.len() > 1 && axes.iter().all(|(axis, _)| axis.shape() == axes[0].0.shape()) {
            candidates.push((axes, true));
        }
        Self { variables, candidates, flag: flag.map(str::to_owned) }
    }

    pub fn find(&self, name: &str) -> Option<&'a Variable> {
        let place = self.variables.binary_search_by(|own| own.name().cmp(name));
        place.ok().map(|place| self.variables[place])
    }

    /// Whether a variable or a mesh has this name.
    pub fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|own| own.name() == name || own.mesh() == Some(name))
    }

    /// Returns what a variable lies on, or why that is not known.
    pub fn of(&self, variable: &'a Variable) -> Result<Subject<'a>, String> {
        let support = match variable.mesh() {
            Some(mesh) => self.mesh_support(variable, mesh)?,
            None if is_rows(variable) => match self.positions(variable) {
                Ok(Some(positions)) => Support::Particles(positions),
                Err(why) if !is_column(variable) => return Err(why),
                _ => Support::Grid,
            },
            None => Support::Grid,
        };
        Ok(Subject { variable, support })
    }

    /// Returns the variable with this name, or the best one of the mesh with this name. Without a name, it is the largest field.
    pub fn choose(&self, name: Option<&str>) -> anyhow::Result<Subject<'a>> {
        let drawable =
            || self.variables.iter().filter_map(|own| self.of(own).ok()).filter(|own| own.kind().is_ok());
        if let Some(variable) = name.and_then(|name| self.find(name)) {
            let subject = self.of(variable).and_then(|subject| subject.kind().map(|_| subject));
            return subject.map_err(|why| anyhow!("{:?} cannot be drawn, because {why}", variable.name()));
        }
        let rank = |own: &Subject| {
            let variable = own.variable;
            let (cells, is_geometry) = match &own.support {
                Support::Grid => (field::extents(variable).iter().product(), false),
                Support::Mesh { points, .. } => (points.shape()[0], variable.association().is_none()),
                Support::Particles(positions) => {
                    (variable.shape()[0], positions.iter().any(|(own, _)| *own == variable))
                }
            };
            (own.kind().ok(), !variable.is_static(), cells, !is_geometry, variable.shape().len() == 1)
        };
        let best = drawable()
            .filter(|own| name.is_none_or(|name| own.variable.mesh() == Some(name)))
            .rev()
            .max_by_key(rank);
        best.with_context(|| match name {
            Some(name) => {
                let names = Vec::from_iter(drawable().map(|own| own.variable.name()).take(50));
                format!("there is no variable {name:?}; choose one of {names:?}")
            }
            None => {
                let unplaced = self.variables.iter().find_map(|own| Some((own.name(), self.of(own).err()?)));
                unplaced.map_or("no variable that can be drawn has been put".to_owned(), |(name, why)| {
                    format!("{name:?} cannot be drawn, because {why}")
                })
            }
        })
    }

    /// The variables that lie on the same mesh or particles, with the subject's own among them.
    pub fn siblings(&self, subject: &Subject<'a>) -> Vec<&'a Variable> {
        let is_sibling = |own: &&'a Variable| match &subject.support {
            Support::Grid => false,
            Support::Mesh { name, .. } => own.mesh() == Some(name) && own.association().is_some(),
            particles => is_rows(own) && self.of(own).is_ok_and(|own| own.support == *particles),
        };
        self.variables.iter().copied().filter(is_sibling).collect()
    }

    /// Returns where rows lie, or nothing if no variable could say. It fails if several could.
    pub fn positions(&self, rows: &'a Variable) -> Result<Option<Positions<'a>>, String> {
        let fitting = Vec::from_iter(
            self.candidates.iter().filter(|(columns, _)| columns[0].0.shape()[0] == rows.shape()[0]),
        );
        let named = |name: &str| fitting.iter().find(|(columns, _)| columns[0].0.name() == name);
        match rows.attributes().get("coordinates") {
            Some(Attribute::Text(names)) => {
                return self.named_positions(rows, names.split_whitespace()).map(Some);
            }
            Some(Attribute::Texts(names)) => {
                return self.named_positions(rows, names.iter().map(String::as_str)).map(Some);
            }
            _ => {}
        }
        let settled = named(rows.name()).filter(|(columns, _)| columns[0].1.is_some());
        let is_candidate =
            |flag: &&String| self.candidates.iter().any(|(columns, _)| columns[0].0.name() == *flag);
        if let Some(flag) = self.flag.as_ref().filter(|flag| settled.is_none() && !is_candidate(flag)) {
            return Err(format!(
                "--positions names {flag:?}, and the step has no such rows of two or three numbers"
            ));
        }
        let plain = Vec::from_iter(fitting.iter().filter(|(_, is_plain)| *is_plain));
        match (settled.or(self.flag.as_deref().and_then(named)), &plain[..], &fitting[..]) {
            (Some(found), ..) | (_, &[found], _) | (.., [found]) => Ok(Some(found.0.clone())),
            (.., []) => Ok(None),
            _ => Err(format!(
                "any of {:?} could be the positions; name that one \"position\", or describe the others with \
                 coordinates=NAME, or give --positions NAME",
                Vec::from_iter(fitting.iter().map(|(columns, _)| columns[0].0.name()).take(10))
            )),
        }
    }

    /// The names are of one variable that holds positions, or of a column for each of x, y and z.
    fn named_positions<'n>(
        &self,
        rows: &Variable,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Positions<'a>, String> {
        let mut names = Vec::from_iter(names);
        // A list for the axes of rows of vectors names only the first.
        while names.last().is_some_and(|last| last.is_empty()) {
            names.pop();
        }
        let find =
            |name: &&str| self.find(name).filter(|own| is_rows(own) && own.shape()[0] == rows.shape()[0]);
        let positions = match &names[..] {
            [name] => find(name).and_then(positions_in).map(|(columns, _)| columns),
            [_, _] | [_, _, _] => {
                let column = |name| find(name).filter(|own| is_column(own));
                let last = column(&names[names.len() - 1]);
                names
                    .iter()
                    .map(|name| {
                        if name.is_empty() { Some((last?, Some(FLAT))) } else { Some((column(name)?, None)) }
                    })
                    .collect()
            }
            _ => None,
        };
        positions.ok_or_else(|| {
            format!("its coordinates {names:?} are not positions with as many rows; name rows of two or three numbers, or a column for each")
        })
    }

    fn mesh_support(&self, variable: &'a Variable, name: &'a str) -> Result<Support<'a>, String> {
        let part = |part| self.find(&mesh_names::of(name, part));
        let points = part(mesh_names::MOVED_POINTS).or(part(mesh_names::POINTS));
        let points = points.filter(|points| {
            points.shape().len() == 2 && (*points == variable || variable.association().is_some())
        });
        let points =
            points.ok_or_else(|| format!("it is a part of the mesh {name:?}; choose one of its fields"))?;
        let has_cells = slabwire::CellType::ALL
            .iter()
            .any(|own| self.find(&mesh_names::of(name, &mesh_names::cells(*own))).is_some());
        Ok(Support::Mesh { name, points, has_cells })
    }
}

/// Whether the variable may belong to particles: appended rows outside any mesh, a list of vectors, or a column that names
/// a column of positions for each axis.
pub fn is_rows(variable: &Variable) -> bool {
    let is_vectors = matches!(variable.shape(), [_, 2 | 3]) && field::extents(variable).len() == 1;
    let lies_along_an_axis = variable.attributes().contains_key("coordinates");
    let has_positions = variable.shape().len() == 1
        && matches!(variable.attributes().get("coordinates"), Some(Attribute::Texts(names)) if names.len() > 1);
    variable.mesh().is_none()
        && (variable.is_appended() || has_positions || (is_vectors && !lies_along_an_axis))
}

/// Whether the variable is one that the ADIOS2 plug-in has added for its own readers.
pub fn is_bookkeeping(variable: &Variable) -> bool {
    variable.name().starts_with("adios2/")
}

fn is_column(variable: &Variable) -> bool {
    variable.shape().len() == 1 && field::is_numeric(variable)
}

/// Returns the columns of a variable that could be positions, and whether their names say so.
fn positions_in(variable: &Variable) -> Option<(Positions<'_>, bool)> {
    let is_plain = |name: &str| {
        POSITION_NAMES
            .iter()
            .any(|plain| name.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(plain)))
    };
    let ElementType::Record(record) = variable.element_type() else {
        return matches!(variable.shape(), [_, 2 | 3])
            .then(|| (vec![(variable, None)], is_plain(variable.name())));
    };
    let fields = record.fields();
    let vector = fields.iter().find(|field| is_plain(&field.name) && matches!(field.shape[..], [2 | 3]));
    let axes = Vec::from_iter(
        AXIS_NAMES
            .iter()
            .map_while(|axis| fields.iter().find(|field| field.name == *axis && field.shape.is_empty())),
    );
    let columns = vector
        .map(|vector| vec![vector])
        .or((axes.len() > 1).then_some(axes))
        .filter(|_| variable.shape().len() == 1)?;
    Some((columns.into_iter().map(|field| (variable, Some(&*field.name))).collect(), true))
}
