"""Golden words and NAK records: what the tables are checked against."""
