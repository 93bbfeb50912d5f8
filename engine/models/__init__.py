"""Loading, signatures and shapes, input sets and sessions."""
