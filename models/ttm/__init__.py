"""The Topic Tracking Model: topics, and each sequence's mix of them, tracked from step to step."""
