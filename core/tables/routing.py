"""Tables of routing and arbitration."""
