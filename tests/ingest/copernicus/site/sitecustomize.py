"""Python runs this at the start of every process that these tests start."""

import os
import sys
import traceback

try:
    import loopback

    loopback.install_guard()
    if "geodino.ingest.copernicus" in sys.orig_argv:
        loopback.redirect_toolbox()
except BaseException:  # Python would print it and carry on, unguarded
    traceback.print_exc()
    os._exit(70)
