"""The reader of tables, which `read_table` and the command share."""
