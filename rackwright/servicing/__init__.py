"""Work on a cluster that is in use: drains, rolling upgrades and maintenance windows."""
