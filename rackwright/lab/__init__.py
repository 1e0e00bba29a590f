"""A virtual cluster for any inventory: real guests, cut off from every real machine."""
