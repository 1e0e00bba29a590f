"""Everything."""

from rackwright.api import deploy

deploy()
