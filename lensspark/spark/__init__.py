"""Everything that touches Spark: the session, tables, UDFs, MLlib and aggregation."""
