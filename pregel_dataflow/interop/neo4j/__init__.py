"""Neo4j: its exported files, its Spark connector, and files for its import."""
