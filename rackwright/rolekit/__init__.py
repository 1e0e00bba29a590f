"""All that a role may import besides the model. `rackwright.api` offers the same names."""
