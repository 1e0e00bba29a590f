# Every step runs the command that an admin would. In tests/, run: molecule test
driver:
  name: default
platforms:
  - name: lab
provisioner:
  name: ansible
  config_options:
    defaults:
      # By default Ansible looks for a result every millisecond, which takes time from the guests.
      internal_poll_interval: 0.1
verifier:
  name: ansible
prerun: false
scenario:
  create_sequence: [create]
  converge_sequence: [converge]
  destroy_sequence: [destroy]
  test_sequence: [create, converge, idempotence, verify, destroy]
