//! Records the folder that `HDF5_DIR` names in the program, so that it finds that HDF5 at run time too.

fn main() {
    println!("cargo::rerun-if-env-changed=HDF5_DIR");
    if let Ok(folder) = std::env::var("HDF5_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}/lib");
    }
}
