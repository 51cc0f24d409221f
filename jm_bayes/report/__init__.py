"""A fit as one HTML page that needs no network."""
