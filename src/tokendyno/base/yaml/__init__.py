"""The one YAML reader: values with their lines, checks against a schema, and edits in place."""
