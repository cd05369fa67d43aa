-- What people and agents said about a request: reviews, sign-offs and the like, each signed.
CREATE TABLE remarks (
    position INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    snapshot TEXT NOT NULL,
    remark TEXT NOT NULL,
    envelope BLOB NOT NULL
) STRICT;
CREATE INDEX remarks_by_request ON remarks (request);
CREATE INDEX remarks_by_snapshot ON remarks (snapshot);

CREATE INDEX requests_on_snapshot ON requests (request ->> '$.snapshot.id');
CREATE INDEX requests_of_task ON requests (request ->> '$.judging.task.name')
    WHERE request ->> '$.judging.task.name' IS NOT NULL;
CREATE INDEX tasks_of_requester ON requests (request ->> '$.requester.name')
    WHERE request ->> '$.judging.task.name' IS NOT NULL;
CREATE INDEX requests_with_criterion ON requests (request ->> '$.judging.criteria[0].digest')
    WHERE request ->> '$.judging.criteria[0].digest' IS NOT NULL;

-- Requests whose evidence has opened a gate, and is therefore kept longer. The time is in microseconds.
CREATE TABLE gate_evidence (
    request INTEGER PRIMARY KEY,
    opened_at INTEGER NOT NULL
) STRICT;
