"""Ways in. A door authenticates, parses and makes one call."""
