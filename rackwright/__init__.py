"""One YAML file describes a GPU cluster; one command makes the machines match it."""
