"""What a member may call. Each tool is written once and serves every engine."""
