-- Facts about the recording. Tags: format_version, producer, source, rank, world_size,
-- realtime_offset_ns (add it to a time to get Unix time), recording_start_ns, recording_end_ns.
CREATE TABLE gputap_metadata{suffix} (
    tag TEXT NOT NULL UNIQUE,
    value TEXT NOT NULL
);

-- What was dropped, cut or could not be seen.
CREATE TABLE gputap_loss{suffix} (
    name TEXT NOT NULL UNIQUE,
    count INTEGER NOT NULL,
    detail TEXT NOT NULL
);

-- What the user should know about the recording, such as what stays after a detach.
CREATE TABLE gputap_note{suffix} (
    topic TEXT NOT NULL,
    text TEXT NOT NULL
);

-- Times that say nothing of the program: paused by --delay or --capture-range, or deleted by --flight.
CREATE TABLE gputap_pause{suffix} (
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    is_hold INTEGER NOT NULL DEFAULT 0, -- it was recorded, but gputap held a thread up
    tid INTEGER                         -- the rocpd_info_thread row that was held
);

-- More about each rocpd_info_thread row.
CREATE TABLE gputap_thread{suffix} (
    id INTEGER PRIMARY KEY,       -- the rocpd_info_thread row
    internal_id INTEGER NOT NULL, -- from zero, over all threads
    sequent_id INTEGER,           -- from zero, over the program's own threads
    pthread INTEGER,
    parent_id INTEGER,            -- the rocpd_info_thread row of its creator
    is_tool INTEGER NOT NULL,
    predates INTEGER NOT NULL,    -- it is older than the recording
    cpu_ns INTEGER                -- CPU time used while recording
);

-- More about a rocpd_info_agent row, whose extdata AMD's tools take for their whole agent struct.
CREATE TABLE gputap_agent{suffix} (
    id INTEGER PRIMARY KEY, -- the rocpd_info_agent row
    details TEXT NOT NULL   -- a JSON object, with keys such as uuid and cu_count
);
