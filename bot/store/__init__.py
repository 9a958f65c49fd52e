"""Tables, and the few questions asked of each."""
