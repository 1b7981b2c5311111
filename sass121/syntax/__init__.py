"""Text to syntax trees, by the Lark grammar."""
