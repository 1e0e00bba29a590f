
software: {python: true}        # venv and conda-style environments, with caches off the homes
containers: {enroot: true}      # NVIDIA's release; a job's GPUs appear in any image

packages:
  install: [htop, tmux]

# The common features follow. To turn one on, delete the # before its lines.
# `rackwright init DIR --example teaching` shows a whole term.

## Notebooks, jobs and use in a browser. It takes 1 GB on each compute node.
# portal: {}

## Everybody is sure of some GPUs, and may borrow idle ones. Whoever holds an idle GPU is told.
# policy:
#   guaranteed_gpus: 1
#   idle: {warn: 1h}

## People from a spreadsheet, with the columns user, email and ssh_key.
# roster: [staff.csv]

## A last day for the accounts of a group.
# groups:
#   vision: {expires: 2030-06-30}

## Nodes that a group has to itself for a while.
# reservations:
#   exam: {groups: [vision], nodes: gpu01, from: 2030-05-12 09:00, until: 2030-05-12 13:00}

## A folder that a group shares.
# shared_folders:
#   /home/vision: {group: vision}

## Mail to users: welcomes, and notices about jobs and budgets.
# mail: {server: smtp.example.org, sender: cluster@example.org}

## Metrics, alerts, and every node's log on the head.
# monitoring:
#   alerts: {email: admins@example.org}

## A daily backup of the queue, accounting, secrets and the history of deploys.
# backup:
#   disk: /backups
#   to: /backups/lab

## Kernel settings, and files of your own.
# sysctl: {vm.swappiness: 10}
# files:
#   /etc/profile.d/site.sh: {text: "export SITE=lab", nodes: login}

## Restart a daemon, reset a GPU or reboot a sick node once its jobs have ended, with nobody acting.
# health: {repair: reboot}

## A node that waits for a part.
# out_of_service:
#   gpu02: fan failed
