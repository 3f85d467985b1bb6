"""A virtual clock, which replaces the `time` module in the parties, the client and the command line."""

import sys
import time

# The modules to patch. A module that is not listed here sleeps in real time.
_MODULE_PREFIXES = (
    "fedid.client",
    "fedid_agency",
    "fedid_authority",
    "fedid_cli.operator_client",
    "fedid_ingest",
    "fedid_core.transport",
    "fedid_matcher.storage",
    "tests.support.federation",
)


class VirtualClock:
    def __init__(self, sleep):
        self.now, self.sleep = time.time(), sleep

    def patch_modules(self, monkeypatch):
        for name, module in list(sys.modules.items()):
            if name.startswith(_MODULE_PREFIXES) and getattr(module, "time", None) is time:
                monkeypatch.setattr(module, "time", self)

    def time(self):
        return self.now

    monotonic = time
