"""Copy a workspace's latest tables to where the setting `publish` says: a folder, a bucket or PostgreSQL."""
