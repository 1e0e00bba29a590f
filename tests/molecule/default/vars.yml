site: "{{ lookup('env', 'RACKWRIGHT_INVENTORY') or playbook_dir ~ '/../../../inventories/lab' }}"
# These guests start with no Slurm, so the deploy has to install it.
bare: "{{ lookup('env', 'RACKWRIGHT_BARE') }}"
