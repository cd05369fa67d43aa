-- The key lives with what it has cosigned, so that it cannot outlive that and then cosign a fork.
CREATE TABLE identity (
    name TEXT NOT NULL,
    seed BLOB NOT NULL
) STRICT;

-- Earlier sizes stay, since a second root for any of them proves a fork. Times are in seconds since 1970.
CREATE TABLE cosigned (
    origin TEXT NOT NULL,
    size INTEGER NOT NULL,
    root BLOB NOT NULL,
    note TEXT NOT NULL,
    first_at INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (origin, size)
) STRICT;

CREATE TABLE refused (
    origin TEXT NOT NULL,
    cause TEXT NOT NULL,
    size INTEGER NOT NULL,
    root BLOB NOT NULL,
    at INTEGER NOT NULL,
    request TEXT NOT NULL,
    -- The size of the cosigned checkpoint that it conflicts with.
    against INTEGER,
    PRIMARY KEY (origin, cause, size, root)
) STRICT;

PRAGMA user_version = 1;
