"""From documents to term counts."""
