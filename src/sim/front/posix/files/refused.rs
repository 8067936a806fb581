//! The file calls that are not simulated, and would otherwise reach the real disk.

refused! {
    freopen, freopen64: (path, mode, stream) -> *mut c_void;
    fts_open, fts64_open: (paths, options, compare) -> *mut c_void;
    chroot: (path) -> c_int;
    splice: (from, from_offset, to, to_offset, length, flags) -> isize;
    memfd_create: (name, flags) -> c_int;
    shm_open: (name, flags, mode) -> c_int;
    sem_open: (name, flags, mode, value) -> *mut c_void;
    shm_unlink, sem_unlink: (name) -> c_int;
    inotify_init: () -> c_int;
    inotify_init1: (flags) -> c_int;
    setxattr, lsetxattr, fsetxattr: (file, name, value, size, flags) -> c_int;
    getxattr, lgetxattr, fgetxattr: (file, name, value, size) -> isize;
    listxattr, llistxattr, flistxattr: (file, list, size) -> isize;
    removexattr, lremovexattr, fremovexattr: (file, name) -> c_int;
    aio_read, aio_read64, aio_write, aio_write64: (request) -> c_int;
    aio_fsync, aio_fsync64: (kind, request) -> c_int;
    lio_listio, lio_listio64: (mode, requests, count, event) -> c_int;
}
