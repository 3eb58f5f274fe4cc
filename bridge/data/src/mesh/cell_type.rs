//! The kinds of cell, with their faces and edges.

use crate::Error;

macro_rules! cell_types {
    ($($variant:ident = $code:literal, $name:literal, $nodes:literal, $linear:ident;)*) => {
        /// A kind of cell. Its name is meshio's, and its number and the order of its nodes are VTK's.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum CellType {
            $($variant = $code,)*
        }

        impl CellType {
            /// Every kind, in the order in which a joined mesh has them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name, such as `"tetra10"`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// How many nodes each cell has.
            pub fn nodes(self) -> usize {
                match self { $(Self::$variant => $nodes,)* }
            }

            /// The kind that has only its corners. Those are its first nodes.
            pub fn linear(self) -> Self {
                match self { $(Self::$variant => Self::$linear,)* }
            }
        }
    };
}

cell_types! {
    Vertex = 1, "vertex", 1, Vertex;
    Line = 3, "line", 2, Line;
    Triangle = 5, "triangle", 3, Triangle;
    Quad = 9, "quad", 4, Quad;
    Tetra = 10, "tetra", 4, Tetra;
    Hexahedron = 12, "hexahedron", 8, Hexahedron;
    Wedge = 13, "wedge", 6, Wedge;
    Pyramid = 14, "pyramid", 5, Pyramid;
    Line3 = 21, "line3", 3, Line;
    Triangle6 = 22, "triangle6", 6, Triangle;
    Quad8 = 23, "quad8", 8, Quad;
    Tetra10 = 24, "tetra10", 10, Tetra;
    Hexahedron20 = 25, "hexahedron20", 20, Hexahedron;
    Wedge15 = 26, "wedge15", 15, Wedge;
    Pyramid13 = 27, "pyramid13", 13, Pyramid;
    Quad9 = 28, "quad9", 9, Quad;
    Hexahedron27 = 29, "hexahedron27", 27, Hexahedron;
    Wedge18 = 32, "wedge18", 18, Wedge;
}

impl CellType {
    /// The kind that VTK gives this number.
    pub fn from_code(code: u64) -> Option<Self> {
        Self::ALL.iter().copied().find(|own| *own as u64 == code)
    }

    /// The corners of each face, in order around it. Only a solid has faces.
    #[doc(hidden)]
    pub fn faces(self) -> &'static [&'static [usize]] {
        match self.linear() {
            Self::Tetra => &[&[0, 1, 3], &[1, 2, 3], &[2, 0, 3], &[0, 2, 1]],
            Self::Hexahedron => {
                &[&[0, 4, 7, 3], &[1, 2, 6, 5], &[0, 1, 5, 4], &[3, 7, 6, 2], &[0, 3, 2, 1], &[4, 5, 6, 7]]
            }
            Self::Wedge => &[&[0, 2, 1], &[3, 4, 5], &[0, 1, 4, 3], &[1, 2, 5, 4], &[2, 0, 3, 5]],
            Self::Pyramid => &[&[0, 3, 2, 1], &[0, 1, 4], &[1, 2, 4], &[2, 3, 4], &[3, 0, 4]],
            _ => &[],
        }
    }
}

impl std::fmt::Display for CellType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for CellType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|own| own.name() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|own| own.name())).join(", ");
            Error::Invalid(format!("there is no cell type {name:.100?}; use one of {names}"))
        })
    }
}
