"""Looking after a workspace: repair, rollback and erasure."""
