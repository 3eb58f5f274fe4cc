//! Records the folders of the HDF5 and the MPI that are linked in the program, so that it finds them at run time too.

fn main() {
    for variable in ["HDF5_DIR", "MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let hdf5 = std::env::var_os("HDF5_DIR").map(|folder| std::path::Path::new(&folder).join("lib"));
    let mpi = std::env::var_os("CARGO_FEATURE_MPI").and_then(|_| build_probe_mpi::probe().ok());
    for folder in hdf5.into_iter().chain(mpi.into_iter().flat_map(|library| library.lib_paths)) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
}
