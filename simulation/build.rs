//! Records the folders of the MPI that is linked in the program, so that it finds that MPI at run time too.

fn main() {
    for variable in ["MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    for folder in build_probe_mpi::probe().into_iter().flat_map(|library| library.lib_paths) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
}
