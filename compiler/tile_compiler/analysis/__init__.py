"""What rules and back ends share: who touches what and when, and what can be proved about it."""
