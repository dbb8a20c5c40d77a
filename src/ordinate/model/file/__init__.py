"""The model file: its schema, its writer, its reader and the migration of older formats."""
