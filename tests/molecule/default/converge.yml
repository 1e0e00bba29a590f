- hosts: localhost
  gather_facts: false
  vars_files: [vars.yml]
  tasks:
    - name: Deploy
      ansible.builtin.command:
        argv: [rackwright, deploy, "{{ site }}", --lab, --yes, --json]
      register: deploy
      changed_when: deploy.rc == 0 and (deploy.stdout | from_json).changes > 0
