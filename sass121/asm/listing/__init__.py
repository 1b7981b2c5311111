"""Listings: a whole cubin as text, with its code first and the rest of the file after it."""
