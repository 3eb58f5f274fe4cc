//! Reserves the disk space for a step before HDF5 writes any of it. HDF5 has no journal, so a write that fails
//! halfway through a flush can cost the whole file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

/// Lengthens the file from `end` by `bytes` that are really allocated. So a full disk, a quota and a limit on the size
/// of files all show here. HDF5 ignores whatever lies beyond the end that it knows.
pub fn reserve(file: &File, end: u64, bytes: u64) -> io::Result<()> {
    let outcome = loop {
        match fallocate(file, FallocateFlags::empty(), end as _, bytes as _) {
            Err(Errno::EINTR) => {}
            Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => break write_zeros(file, end, bytes),
            outcome => break outcome.map_err(io::Error::from),
        }
    };
    // The first error is the one to report, and a file that stays too long is still readable.
    outcome.inspect_err(|_| _ = file.set_len(end))
}

/// Reserves space on file systems that cannot allocate ahead, such as NFS 3. They may report a lack of space only at
/// the sync.
fn write_zeros(file: &File, end: u64, bytes: u64) -> io::Result<()> {
    let zeros = vec![0; bytes.min(1 << 20) as usize];
    for done in (0..bytes).step_by(zeros.len()) {
        file.write_all_at(&zeros[..(bytes - done).min(zeros.len() as u64) as usize], end + done)?;
    }
    file.sync_data()
}
