//! Exports a call of `waitio_mpi.h` under each of its names, and converts the arguments that Fortran passes.

use std::ffi::c_int;

use slabwire::Result;

use super::session::{Group, Request};
use crate::arguments::{Buffer, List, Out};

/// An argument of a C call, and what Fortran passes for it.
pub trait Argument: Sized {
    type Fortran;
    fn from_fortran(argument: Self::Fortran) -> Result<Self>;
}

impl Argument for c_int {
    type Fortran = List<Self>;
    fn from_fortran(argument: List<Self>) -> Result<Self> {
        argument.get(1, "argument").map(|one| one[0])
    }
}

impl Argument for Group {
    type Fortran = List<c_int>;
    fn from_fortran(argument: List<c_int>) -> Result<Self> {
        c_int::from_fortran(argument).map(|number| Self(number as usize))
    }
}

macro_rules! addresses {
    ($($address:ty),*) => {$(
        impl Argument for $address {
            type Fortran = Self;
            fn from_fortran(argument: Self) -> Result<Self> {
                Ok(argument)
            }
        }
    )*};
}

addresses!(Buffer, List<c_int>, Out<'_, c_int>, Out<'_, Request>);

/// Exports each body under two names for C, and one for Fortran.
macro_rules! export_spellings {
    ($($name:ident $alias:ident $fortran:ident ($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> c_int {
            call(|| $body)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $alias($($argument: $type),*) -> c_int {
            $name($($argument),*)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $fortran($($argument: <$type as super::spellings::Argument>::Fortran,)* ierr: Out<c_int>) {
            let mut status = 0;
            let argument_status = call(|| {
                status = $name($(super::spellings::Argument::from_fortran($argument)?),*);
                Ok(())
            });
            ierr.map(|ierr| ierr.write(argument_status + status));
        }
    )*};
}
pub(super) use export_spellings;
