"""The database: engine, tables, blobs and model files.

Write transactions are serial. On SQLite they take a file lock and `BEGIN IMMEDIATE`, under WAL and
`synchronous=FULL`, and on PostgreSQL one advisory lock. There, those that write a blob's chunks or a monitor's log and
labels rely on row locks instead. No transaction stays open during a fit, a stream or a wait, and no state lives in a
PostgreSQL session, so a pooler may stand in between.

Large values go in chunks of 1 MiB, four to a transaction. A background purge frees them in small batches, since one
large delete would block the renewal of leases.
"""
