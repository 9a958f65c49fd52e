"""Claude's opinion: what it is shown, what it answers, and the check of its words against the evidence."""
