"""Independent Topic Analysis, updated as documents arrive."""
