//! How programs say, in lower case, that the sandbox got in their way.

/// A write that a read-only workspace turned down.
pub const REFUSED_WRITE: [&str; 8] = [
    "read-only file system",
    "erofs",
    "permission denied",
    "eacces",
    "operation not permitted",
    "eperm",
    "resource busy",
    "no such file or directory, mkdir",
];

pub const NO_NETWORK: [&str; 12] = [
    "network is unreachable",
    "enetunreach",
    "failure in name resolution",
    "name or service not known",
    "could not resolve host",
    "couldn't resolve host",
    "eai_again",
    "getaddrinfo enotfound",
    "unknownhostexception",
    "failed to lookup address",
    "dial tcp: lookup",
    "bad address '",
];

pub const NO_FILE: [&str; 9] = [
    "no such file",
    "enoent",
    "not found",
    "notfound",
    "cannot find",
    "can't open",
    "cannot load",
    "does not exist",
    "no module named",
];
