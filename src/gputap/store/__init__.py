"""The rocpd database: its schema, its writer and its reader."""
