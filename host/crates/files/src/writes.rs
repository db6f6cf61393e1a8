//! This module tells a complete file from one that is still being written in place.
//!
//! Linux can say whether any process has a file open for writing, but not for another user's file
//! or another machine's writer. A writer may also close a file and append later. So a file that was
//! changed in place stays in doubt until it has been unchanged for a few seconds.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::stamp::Stamp;

const STILLNESS: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The writer has closed the file, but may come back to append.
    MayGrow,
    /// The kernel cannot say whether the writer has closed the file.
    MayBeOpen,
}

#[derive(Default)]
pub struct Writes {
    /// The files as the previous load read them. `taken` holds the same for this load.
    earlier: BTreeMap<PathBuf, Taken>,
    taken: BTreeMap<PathBuf, Taken>,
    /// The files that were refused, since they were open for writing.
    open: BTreeMap<PathBuf, Stamp>,
}

#[derive(Clone)]
struct Taken {
    stamp: Stamp,
    doubt: Option<(Doubt, Instant)>,
}

impl Writes {
    pub fn carried_over(&self) -> Self {
        let refused = self.earlier.iter().filter(|(path, _)| self.open.contains_key(*path));
        let earlier = refused.chain(&self.taken).map(|(path, taken)| (path.clone(), taken.clone()));
        Self { earlier: earlier.collect(), ..Self::default() }
    }

    pub fn trust_open_files(&mut self) {
        let open = std::mem::take(&mut self.open).into_iter();
        self.taken.extend(open.map(|(path, stamp)| (path, Taken { stamp, doubt: None })));
    }

    pub fn has_open_files(&self) -> bool {
        !self.open.is_empty()
    }

    /// Records a file that is about to be read. Returns false if the file is open for writing.
    pub fn is_whole(&mut self, path: &Path, file: &File, stamp: &Stamp) -> bool {
        let earlier = self.earlier.get(path);
        let doubt = match earlier.filter(|earlier| earlier.stamp == *stamp) {
            Some(unchanged) => unchanged.doubt.filter(|(_, until)| Instant::now() < *until),
            None => {
                let doubt = match has_writer(file) {
                    Some(true) => {
                        self.open.insert(path.to_owned(), stamp.clone());
                        return false;
                    }
                    Some(false) => Doubt::MayGrow,
                    None => Doubt::MayBeOpen,
                };
                let is_in_place = earlier.is_some_and(|earlier| earlier.stamp.is_same_file(stamp));
                is_in_place.then(|| (doubt, Instant::now() + STILLNESS))
            }
        };
        self.taken.insert(path.to_owned(), Taken { stamp: stamp.clone(), doubt });
        true
    }

    pub fn doubt(&self, path: &Path) -> Option<Doubt> {
        Some(self.taken.get(path)?.doubt?.0)
    }

    /// Whether a file that was refused or in doubt can now be read as complete.
    pub fn have_ended(&self) -> bool {
        let is_closed =
            |path: &PathBuf| File::open(path).is_ok_and(|file| has_writer(&file) != Some(true));
        let mut doubts = self.taken.values().filter_map(|taken| taken.doubt);
        doubts.any(|(_, until)| until <= Instant::now()) || self.open.keys().any(is_closed)
    }
}

/// The kernel grants a read lease only on a file that has no writer. None if that test is not
/// possible.
#[cfg(target_os = "linux")]
fn has_writer(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and these commands take an integer and no pointer.
    let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == 0;
    // A writer that came during the lease would raise SIGIO, which ends a process. SIGURG does not.
    if is_remote(file) || !control(F_SETSIG, libc::SIGURG) {
        return None;
    }
    if control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    (std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock).then_some(true)
}

/// NFS and SMB refuse a lease for reasons of their own, with the same error.
#[cfg(target_os = "linux")]
fn is_remote(file: &File) -> bool {
    const NFS_AND_SMB: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    rustix::fs::fstatfs(file).is_ok_and(|system| NFS_AND_SMB.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &File) -> Option<bool> {
    None
}
