- hosts: localhost
  gather_facts: false
  vars_files: [vars.yml]
  tasks:
    - name: Remove the lab
      ansible.builtin.command:
        argv: [rackwright, lab, down]
