# The end state of `rackwright deploy`, in as few module runs as Ansible's own modules allow.
# end_state.py gives the variables.
- hosts: all
  vars:
    written: "{{ copied.results | select('changed') | map(attribute='item') }}"
    stale: "{{ written | map(attribute='notifies') | flatten }}"
    guide: /usr/local/share/cluster-guide
  tasks:
    - name: Groups
      group: {name: "{{ item.name }}", gid: "{{ item.gid }}"}
      loop: "{{ unix_groups }}"

    - name: Users, and their homes on the head
      user:
        name: "{{ item.name }}"
        uid: "{{ item.uid }}"
        group: "{{ item.name }}"
        groups: "{{ item.groups }}"
        home: "{{ item.home }}"
        shell: "{{ item.shell }}"
        password: "{{ omit if item.system else '*' }}"
        create_home: "{{ item.create_home }}"
      loop: "{{ users }}"

    # Faster than the apt module, which would also need python3-apt.
    - name: Packages
      shell: >-
        dpkg -s {{ packages | join(' ') }} >/dev/null || apt-get -y install {{ packages | join(' ') }}
      register: result
      changed_when: result.stdout != ""

    - name: Folders
      file:
        path: "{{ item.path }}"
        state: directory
        mode: "{{ omit if item.create_only else item.mode }}"
        owner: "{{ omit if item.create_only else item.owner }}"
        group: "{{ omit if item.create_only else item.group }}"
      loop: "{{ folders }}"

    - name: Files
      copy:
        src: "{{ item.src }}"
        # With the slash, `copy` makes the folder, which saves a task for each.
        dest: "{{ item.folder }}/"
        mode: "{{ item.mode }}"
        owner: "{{ item.owner }}"
        group: "{{ item.group }}"
        validate: "{{ item.validate ~ ' %s' if item.validate else omit }}"
      loop: "{{ files }}"
      register: copied
      notify: Reload systemd

    - name: The cluster's names
      blockinfile:
        path: /etc/hosts
        block: "{{ hosts_block }}"
        insertbefore: BOF
        marker: "# {mark}"
        marker_begin: "BEGIN rackwright: edits up to END are overwritten"
        marker_end: END rackwright
      notify: Drop the installer's name

    - name: Host name
      shell: '[ "$(uname -n)" = {{ inventory_hostname }} ] || { hostname -F /etc/hostname; echo set; }'
      register: result
      changed_when: result.stdout != ""

    - meta: flush_handlers

    - import_tasks: services.yml
      vars: {stage: base}

    - name: Accounting database
      shell:
        cmd: "{{ database.probe }} </dev/null || { mariadb && echo made; }"
        stdin: "{{ database.sql }}"
      when: database is not none
      register: result
      changed_when: result.stdout != ""

    - import_tasks: services.yml
      vars: {stage: controller}

    - import_tasks: services.yml
      vars: {stage: compute}

    - name: Record the change of rules
      script: ../../roles/guide/node/record-rules.sh {{ guide }}
      when: written | selectattr('src', 'search', 'rules.txt$') | length > 0

  handlers:
    - name: Reload systemd
      systemd_service: {daemon_reload: true}
      when: written | selectattr('path', 'match', '/etc/systemd/') | length > 0

    - name: Drop the installer's name
      replace:
        path: /etc/hosts
        regexp: '^(?=127\.0\.1\.1\s)'
        replace: "# superseded by rackwright: "
