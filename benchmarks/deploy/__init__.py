"""The site deploy beside Ansible, Mitogen, Salt SSH and plain ssh, on native containers."""
