"""Tables in any container: their columns, and their typed rows."""
