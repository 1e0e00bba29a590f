# Rehearses every change to cluster.yaml on a virtual cluster. No real machine is touched.
# Set the repository variable RACKWRIGHT_SOURCE to what pip should install: a wheel's URL, or
# git+URL@TAG.
name: rehearse
on: [push, pull_request]
permissions:
  contents: read
jobs:
  rehearse:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install rackwright
        env:
          SOURCE: ${{ vars.RACKWRIGHT_SOURCE }}
        run: |
          sudo python3 -m venv /opt/rackwright
          sudo /opt/rackwright/bin/pip install "${SOURCE:?set the variable RACKWRIGHT_SOURCE}"
          sudo ln -s /opt/rackwright/bin/rackwright /usr/local/bin/
      - run: rackwright check .
      - run: sudo rackwright lab prepare .
      - run: sudo rackwright lab up .
      - run: sudo rackwright deploy . --lab --yes
      - run: sudo rackwright plan . --lab --check
      - run: sudo rackwright verify . --lab
      - if: always()
        run: sudo rackwright lab down
