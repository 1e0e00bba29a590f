- hosts: localhost
  gather_facts: false
  vars_files: [vars.yml]
  tasks:
    - name: Boot the lab
      ansible.builtin.command:
        argv: "{{ ['rackwright', 'lab', 'up', site] + (['--bare', bare] if bare else []) }}"
