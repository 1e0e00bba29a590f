import sys

from rackwright.cli.main import main

sys.exit(main())
