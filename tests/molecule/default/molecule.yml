# Every step runs the command that an admin would. In tests/, run: molecule test
driver:
  name: default
platforms:
  - name: lab
provisioner:
  name: ansible
verifier:
  name: ansible
prerun: false
scenario:
  create_sequence: [create]
  converge_sequence: [converge]
  destroy_sequence: [destroy]
  test_sequence: [create, converge, idempotence, verify, destroy]
