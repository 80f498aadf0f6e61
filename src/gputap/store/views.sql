-- What is in braces is filled in from placeholders.py. These views show a placeholder as NULL.

CREATE VIEW processes AS
SELECT p.nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
       n.version AS system_version, p.guid, p.ppid, p.pid, p.init, p.start, p."end", p.fini,
       CASE p.command WHEN '{unknown_name}' THEN '' ELSE p.command END AS command
FROM rocpd_info_process p
JOIN rocpd_info_node n ON (n.id, n.guid) = (p.nid, p.guid);

CREATE VIEW threads AS
SELECT t.nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
       n.version AS system_version, t.guid, p.ppid, p.pid, t.tid, t.start, t."end", t.name
FROM rocpd_info_thread t
JOIN rocpd_info_process p ON (p.id, p.guid) = (t.pid, t.guid)
JOIN rocpd_info_node n ON (n.id, n.guid) = (t.nid, t.guid)
WHERE t.id != {unknown} - t.pid;

CREATE VIEW regions AS
SELECT r.id, r.guid, category.string AS category, name.string AS name, r.nid, p.pid, t.tid,
       r.start, r."end", r."end" - r.start AS duration, r.event_id, e.stack_id,
       e.parent_stack_id, e.correlation_id AS corr_id, e.extdata, e.call_stack, e.line_info
FROM rocpd_region r
JOIN rocpd_event e ON (e.id, e.guid) = (r.event_id, r.guid)
JOIN rocpd_string name ON (name.id, name.guid) = (r.name_id, r.guid)
JOIN rocpd_info_process p ON (p.id, p.guid) = (r.pid, r.guid)
JOIN rocpd_info_thread t ON (t.id, t.guid) = (r.tid, r.guid)
LEFT JOIN rocpd_string category ON (category.id, category.guid) = (e.category_id, e.guid);

CREATE VIEW region_args AS
SELECT r.id, r.guid, r.nid, p.pid, a.type, a.name, a.value
FROM rocpd_arg a
JOIN rocpd_region r ON (r.event_id, r.guid) = (a.event_id, a.guid)
JOIN rocpd_info_process p ON (p.id, p.guid) = (r.pid, r.guid);

CREATE VIEW samples AS
SELECT s.id, s.guid, category.string AS category, name.string AS name, k.nid, p.pid, t.tid,
       s.timestamp, s.event_id, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id,
       e.extdata, e.call_stack, e.line_info
FROM rocpd_sample s
JOIN rocpd_track k ON (k.id, k.guid) = (s.track_id, s.guid)
LEFT JOIN rocpd_event e ON (e.id, e.guid) = (s.event_id, s.guid)
LEFT JOIN rocpd_string name ON (name.id, name.guid) = (k.name_id, k.guid)
LEFT JOIN rocpd_string category ON (category.id, category.guid) = (e.category_id, e.guid)
LEFT JOIN rocpd_info_process p ON (p.id, p.guid) = (k.pid, k.guid)
LEFT JOIN rocpd_info_thread t ON (t.id, t.guid) = (nullif(k.tid, {unknown} - k.pid), k.guid);

CREATE VIEW kernels AS
SELECT k.id, k.guid, t.tid, category.string AS category, marker.string AS region,
       y.display_name AS name, k.nid, p.pid, a.absolute_index AS agent_abs_index,
       a.logical_index AS agent_log_index, a.type_index AS agent_type_index, a.type AS agent_type,
       y.code_object_id, k.kernel_id, k.dispatch_id, k.stream_id, k.queue_id, q.name AS queue,
       s.name AS stream, k.start, k."end", k."end" - k.start AS duration,
       k.grid_size_x AS grid_x, k.grid_size_y AS grid_y, k.grid_size_z AS grid_z,
       k.workgroup_size_x AS workgroup_x, k.workgroup_size_y AS workgroup_y,
       k.workgroup_size_z AS workgroup_z, k.group_segment_size AS lds_size,
       k.private_segment_size AS scratch_size, y.arch_vgpr_count AS vgpr_count,
       y.accum_vgpr_count, y.sgpr_count, y.group_segment_size AS static_lds_size,
       y.private_segment_size AS static_scratch_size, e.stack_id, e.parent_stack_id,
       e.correlation_id AS corr_id
FROM rocpd_kernel_dispatch k
JOIN rocpd_info_kernel_symbol y ON (y.id, y.guid) = (k.kernel_id, k.guid)
JOIN rocpd_info_process p ON (p.id, p.guid) = (k.pid, k.guid)
JOIN rocpd_info_agent a ON (a.id, a.guid) = (k.agent_id, k.guid)
LEFT JOIN rocpd_event e ON (e.id, e.guid) = (k.event_id, k.guid)
LEFT JOIN rocpd_info_thread t ON (t.id, t.guid) = (nullif(k.tid, {unknown} - k.pid), k.guid)
LEFT JOIN rocpd_info_queue q ON (q.id, q.guid) = (k.queue_id, k.guid)
LEFT JOIN rocpd_info_stream s ON (s.id, s.guid) = (k.stream_id, k.guid)
LEFT JOIN rocpd_string category ON (category.id, category.guid) = (e.category_id, e.guid)
LEFT JOIN rocpd_string marker
    ON (marker.id, marker.guid) = (nullif(k.region_name_id, {empty_string}), k.guid);

CREATE VIEW memory_copies AS
SELECT m.id, m.guid, category.string AS category, m.nid, p.pid, t.tid, m.start, m."end",
       m."end" - m.start AS duration, name.string AS name, marker.string AS region_name,
       nullif(m.stream_id, {unknown}) AS stream_id, nullif(m.queue_id, {unknown}) AS queue_id,
       s.name AS stream_name, q.name AS queue_name, m.size,
       dst.name AS dst_device, dst.absolute_index AS dst_agent_abs_index,
       dst.logical_index AS dst_agent_log_index, dst.type_index AS dst_agent_type_index,
       dst.type AS dst_agent_type, m.dst_address,
       src.name AS src_device, src.absolute_index AS src_agent_abs_index,
       src.logical_index AS src_agent_log_index, src.type_index AS src_agent_type_index,
       src.type AS src_agent_type, m.src_address,
       e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_memory_copy m
JOIN rocpd_string name ON (name.id, name.guid) = (m.name_id, m.guid)
JOIN rocpd_info_process p ON (p.id, p.guid) = (m.pid, m.guid)
LEFT JOIN rocpd_event e ON (e.id, e.guid) = (m.event_id, m.guid)
LEFT JOIN rocpd_info_thread t ON (t.id, t.guid) = (nullif(m.tid, {unknown} - m.pid), m.guid)
LEFT JOIN rocpd_info_agent dst ON (dst.id, dst.guid) = (nullif(m.dst_agent_id, {unknown}), m.guid)
LEFT JOIN rocpd_info_agent src ON (src.id, src.guid) = (nullif(m.src_agent_id, {unknown}), m.guid)
LEFT JOIN rocpd_info_queue q ON (q.id, q.guid) = (nullif(m.queue_id, {unknown}), m.guid)
LEFT JOIN rocpd_info_stream s ON (s.id, s.guid) = (nullif(m.stream_id, {unknown}), m.guid)
LEFT JOIN rocpd_string category ON (category.id, category.guid) = (e.category_id, e.guid)
LEFT JOIN rocpd_string marker ON (marker.id, marker.guid) = (m.region_name_id, m.guid);

CREATE VIEW memory_allocations AS
SELECT m.id, m.guid, category.string AS category, m.nid, p.pid, t.tid, m.start, m."end",
       m."end" - m.start AS duration, m.type, m.level, a.name AS agent_name,
       a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
       a.type_index AS agent_type_index, a.type AS agent_type, m.address, m.size,
       nullif(m.queue_id, {unknown}) AS queue_id, q.name AS queue_name,
       nullif(m.stream_id, {unknown}) AS stream_id, s.name AS stream_name, e.stack_id,
       e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_memory_allocate m
JOIN rocpd_info_process p ON (p.id, p.guid) = (m.pid, m.guid)
LEFT JOIN rocpd_event e ON (e.id, e.guid) = (m.event_id, m.guid)
LEFT JOIN rocpd_info_thread t ON (t.id, t.guid) = (nullif(m.tid, {unknown} - m.pid), m.guid)
LEFT JOIN rocpd_info_agent a ON (a.id, a.guid) = (nullif(m.agent_id, {unknown}), m.guid)
LEFT JOIN rocpd_info_queue q ON (q.id, q.guid) = (nullif(m.queue_id, {unknown}), m.guid)
LEFT JOIN rocpd_info_stream s ON (s.id, s.guid) = (nullif(m.stream_id, {unknown}), m.guid)
LEFT JOIN rocpd_string category ON (category.id, category.guid) = (e.category_id, e.guid);

-- In microseconds, as AMD's view of this name is.
CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, sum(duration) / 1000.0 AS total_duration,
       avg(duration) / 1000.0 AS average,
       100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels
GROUP BY name
ORDER BY total_duration DESC;

CREATE VIEW pmc_events AS
SELECT v.id, v.guid, v.pmc_id, v.event_id, y.display_name AS name, k.nid, p.pid, k.dispatch_id,
       k.start, k."end", k."end" - k.start AS duration, c.name AS counter_name,
       v.value AS counter_value
FROM rocpd_pmc_event v
JOIN rocpd_info_pmc c ON (c.id, c.guid) = (v.pmc_id, v.guid)
JOIN rocpd_kernel_dispatch k ON (k.event_id, k.guid) = (v.event_id, v.guid)
JOIN rocpd_info_kernel_symbol y ON (y.id, y.guid) = (k.kernel_id, k.guid)
JOIN rocpd_info_process p ON (p.id, p.guid) = (k.pid, k.guid);
