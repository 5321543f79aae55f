use std::fmt;

use serde::{Deserialize, Serialize};

/// Why an effect failed, numbered as Linux does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Errno(pub i32);

impl Errno {
    pub const NOT_PERMITTED: Errno = Errno(1);
    pub const NOT_FOUND: Errno = Errno(2);
    pub const NO_PROCESS: Errno = Errno(3);
    pub const IO: Errno = Errno(5);
    /// What opening a socket gives.
    pub const NO_DEVICE: Errno = Errno(6);
    pub const BAD_FD: Errno = Errno(9);
    pub const WOULD_BLOCK: Errno = Errno(11);
    pub const ACCESS: Errno = Errno(13);
    pub const EXISTS: Errno = Errno(17);
    pub const CROSSES_MOUNT: Errno = Errno(18);
    pub const NOT_DIR: Errno = Errno(20);
    pub const IS_DIR: Errno = Errno(21);
    pub const INVALID: Errno = Errno(22);
    pub const TOO_BIG: Errno = Errno(27);
    pub const NO_SPACE: Errno = Errno(28);
    pub const BROKEN_PIPE: Errno = Errno(32);
    pub const NOT_EMPTY: Errno = Errno(39);
    /// A symlink that was not to be followed.
    pub const SYMLINK: Errno = Errno(40);
    pub const NO_KEY: Errno = Errno(126);

    /// For `or_else`: this error means that there was nothing to do.
    pub fn is_fine(self) -> impl Fn(Errno) -> Result<(), Errno> {
        move |errno| if errno == self { Ok(()) } else { Err(errno) }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        std::io::Error::from_raw_os_error(self.0).fmt(f)
    }
}
