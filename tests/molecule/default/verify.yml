- hosts: localhost
  gather_facts: false
  vars_files: [vars.yml]
  tasks:
    - name: Run the testinfra checks
      ansible.builtin.command:
        argv: [rackwright, verify, "{{ site }}", --lab, --json]
      register: verify
      changed_when: false

    - name: Insist that checks ran
      ansible.builtin.assert:
        that: (verify.stdout | from_json).passed > 0
        fail_msg: no check was collected
