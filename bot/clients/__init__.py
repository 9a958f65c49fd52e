"""One small client for each outside service."""
