"""What burnbot does: everything that touches the outside world."""
