-- The bytes of a code object, stored once however often it was loaded.
CREATE TABLE gputap_code{suffix} (
    id INTEGER PRIMARY KEY,
    sha256 TEXT NOT NULL UNIQUE,
    bytes BLOB NOT NULL,
    compression TEXT -- zstd for one of over 1 MiB; else NULL
);

-- When each rocpd_info_code_object row was loaded.
CREATE TABLE gputap_code_load{suffix} (
    id INTEGER PRIMARY KEY, -- the rocpd_info_code_object row
    code_id INTEGER,        -- gputap_code, if its bytes were seen
    loaded INTEGER,         -- NULL: before the recording
    unloaded INTEGER
);

-- A place in GPU code. What is unknown is NULL.
CREATE TABLE gputap_instruction{suffix} (
    id INTEGER PRIMARY KEY,
    code_object_id INTEGER,
    offset INTEGER,
    kernel TEXT,
    text TEXT,
    file TEXT,
    line INTEGER,
    source_text TEXT
);

CREATE TABLE gputap_pc_sample{suffix} (
    instruction_id INTEGER NOT NULL,
    agent_id INTEGER,
    timestamp INTEGER,
    dispatch_id INTEGER,
    stack_id INTEGER,        -- of the launch
    stall_id INTEGER,        -- rocpd_string: the vendor's name of the stall reason
    exec_mask INTEGER,       -- 64 bits, stored as a signed number
    samples INTEGER NOT NULL -- NVIDIA gives counts; AMD gives one row per sample
);
