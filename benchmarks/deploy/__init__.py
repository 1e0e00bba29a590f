"""The site deploy beside Ansible and beside plain ssh, on native containers."""
