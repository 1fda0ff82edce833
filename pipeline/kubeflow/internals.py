"""The one use of KFP's private API. Its client offers no other way to limit a wait."""

from typing import Any

import kfp

# Seconds to connect, and to read.
_TIMEOUT = (60, 60)


class Client(kfp.Client):
    """KFP's own client tries a refused login five times, and never times out. This fails fast."""

    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        return self._healthz_api.get_healthz(_request_timeout=_TIMEOUT)

    def get_run(self, run_id: str) -> Any:
        return self._run_api.get_run(run_id, _request_timeout=_TIMEOUT)
