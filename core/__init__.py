"""What burnbot decides. No network, disk or clock: `now` is passed in."""
