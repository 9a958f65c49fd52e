"""Everything that changes something. Every flow is safe to repeat."""
