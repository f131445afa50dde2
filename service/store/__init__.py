"""The database: engine, tables, blobs and model files."""
