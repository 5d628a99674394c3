"""What users do with a workspace, as Python functions. The command line calls these."""
