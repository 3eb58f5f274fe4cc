//! Asks the program's own MPI for this process's place. The library links no MPI, so it looks the calls up by name.

use std::ffi::{CStr, c_char, c_int, c_void};

/// `MPI_COMM_WORLD` in MPICH, and in the libraries that share its binary interface.
const MPICH_WORLD: usize = 0x4400_0000;
const MPICH_FAMILY: [&str; 3] = ["MPICH", "Intel(R) MPI", "MVAPICH"];

/// The largest `MPI_MAX_LIBRARY_VERSION_STRING` of any library.
const MAX_VERSION: usize = 8192;

/// A communicator is a pointer or an `int`. Either is passed in one register.
type AskCommunicator = unsafe extern "C" fn(usize, *mut c_int) -> c_int;
type AskFlag = unsafe extern "C" fn(*mut c_int) -> c_int;
type AskVersion = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;

/// Returns the rank and the size in `MPI_COMM_WORLD`, if the program is running an MPI of a known kind.
pub fn place() -> Option<(usize, usize)> {
    if flag(c"MPI_Initialized")? == 0 || flag(c"MPI_Finalized")? != 0 {
        return None;
    }
    let world = symbol(c"ompi_mpi_comm_world").map(|world| world as usize).or_else(mpich_world)?;
    let ask = |name| {
        let mut number = -1;
        // SAFETY: MPI gives both calls this signature, and it is running.
        unsafe { std::mem::transmute::<*mut c_void, AskCommunicator>(symbol(name)?)(world, &mut number) };
        usize::try_from(number).ok()
    };
    ask(c"MPI_Comm_rank").zip(ask(c"MPI_Comm_size"))
}

fn mpich_world() -> Option<usize> {
    // With the binary interface of MPI 5, any library has other handles.
    if symbol(c"MPI_Abi_get_version").is_some() && symbol(c"MPIR_Dup_fn").is_none() {
        return None;
    }
    let mut version = vec![0u8; MAX_VERSION];
    let ask = symbol(c"MPI_Get_library_version")?;
    // SAFETY: MPI gives the call this signature, and the buffer has room for any answer.
    unsafe { std::mem::transmute::<*mut c_void, AskVersion>(ask)(version.as_mut_ptr().cast(), &mut 0) };
    let version = String::from_utf8_lossy(&version);
    MPICH_FAMILY.iter().any(|name| version.contains(name)).then_some(MPICH_WORLD)
}

fn flag(name: &CStr) -> Option<c_int> {
    let mut flag = 0;
    // SAFETY: MPI gives both calls this signature, and allows them at any time.
    unsafe { std::mem::transmute::<*mut c_void, AskFlag>(symbol(name)?)(&mut flag) };
    Some(flag)
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name ends in a NUL.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}
