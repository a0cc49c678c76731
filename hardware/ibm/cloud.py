"""IBM's service, through qiskit-ibm-runtime. No error of the client's gets out, since it may hold the key."""

import itertools
import os
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from qiskit.transpiler import Target
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, Sampler
from qiskit_ibm_runtime.accounts import AccountManager
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError, RuntimeJobNotFound
from requests import PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter

from rholink.quantum.errors import InputError

from .account import SIGN_UP, account_file, check_access
from .errors import RefusedError, ServiceError
from .job import SECONDS_PER_RESOURCE_UNIT, Job
from .orders import EXECUTION_SECONDS, MAX_SHOTS, Chip, Order
from .packing import REGISTER
from .payload import Bits, Pub
from .secrets import keep_secret, scrub
from .service import Bill, Remote

T = TypeVar("T")

# The waits before each further try. While nothing is at stake, only the first two are used.
PAUSES = (1, 2, 4, 8, 15, 30, 60, 60, 60, 60)
# How long a request that was cut off may take to show up as a job.
SETTLE_SECONDS = 5
# How long an accepted job may be unknown before it counts as deleted.
_UNLISTED_SECONDS = 600
_TIMEOUTS = (10, 120)
_STATES = {"RUNNING": "running", "DONE": "done", "ERROR": "failed", "CANCELLED": "cancelled"}
_NO_ANSWER = 0
_PAGE = 200
# Unasked, no device is chosen whose shots cost more than this many times the cheapest one's.
_MOST_COST_RATIO = 1.25


class _Failure(Exception):
    """A client's error without its secrets. `status` is HTTP's, or None if the network had no part in it."""

    def __init__(self, text: str, status: int | None) -> None:
        super().__init__(text)
        self.status = status

    @property
    def passes(self) -> bool:
        return self.status is not None and (self.status in (_NO_ANSWER, 401, 408, 429) or self.status >= 500)


class _Adapter(HTTPAdapter):
    """Left alone, the client sends a job again after a 502, and waits for ever on a dead connection."""

    def send(self, request: PreparedRequest, *given: Any, **options: Any) -> Response:
        options["timeout"] = _TIMEOUTS
        return super().send(request, *given, **options)


class _Client(QiskitRuntimeService):
    def _discover_backends_from_instance(self, instance: str) -> Any:
        """The constructor makes the session's first request here."""
        session = self._active_api_client._session
        for scheme in ("http://", "https://"):
            if not isinstance(session.get_adapter(scheme), _Adapter):
                session.mount(scheme, _Adapter(max_retries=0))
        return super()._discover_backends_from_instance(instance)


class Cloud:
    def __init__(self, instance: str | None, progress: Callable[[str], None]) -> None:
        self._named, self._progress = instance, progress
        self._crn: str | None = None
        self._clients: dict[str, QiskitRuntimeService] = {}
        self._process = os.getpid()
        self._said: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clients": {}}

    def chip(self, name: str | None, qubits: int | None = None) -> Chip:
        def fetch(client: QiskitRuntimeService) -> Chip:
            backend = _device(client, name or _best_device(client, qubits))
            if (properties := backend.properties()) is None:
                raise InputError(f"IBM gives no calibration for {backend.name}. Name another device.")
            calibrated = properties.last_update_date.isoformat()
            max_shots = getattr(backend.configuration(), "max_shots", None) or MAX_SHOTS
            return Chip(backend.name, backend.target, calibrated, max_shots, _rest(backend), self._crn)

        return self._call(None, fetch)

    def past_calibration(self, job: Job) -> Target:
        def fetch(client: QiskitRuntimeService) -> Target:
            backend, sent = _device(client, job.device), datetime.fromisoformat(job.created)
            properties = backend.properties(datetime=sent)
            if properties is None or properties.last_update_date > sent:
                raise InputError(
                    f"Neither the ledger nor IBM has the calibration of job {job.job_id}, and today's says "
                    "nothing of its shots. --fresh (fresh=True) measures again."
                )
            return backend.target_history(sent)

        return self._call(None, fetch)

    def report_pause(self, name: str) -> None:
        if pause := self._call(None, lambda client: _pause(client, name)):
            self._say_once(f"{name} is paused ({pause}). A job will wait in its queue until it runs again.")

    def quota_seconds(self, jobs: list[Job]) -> float | None:
        def fetch(client: QiskitRuntimeService) -> float | None:
            left = _quota_seconds(client.usage(), [job for job in jobs if job.instance == self._crn])
            if left is None:
                self._say_once("IBM gives no quota for this instance, so only the budget limits the run.")
                return None
            waiting = [job for job in jobs if job.is_open]
            queued = client.jobs(limit=_PAGE, pending=True) if waiting else []
            tags = {tag for each in queued for tag in each.tags or ()}
            return left - sum(job.estimated_seconds for job in waiting if job.tag in tags)

        return self._call(None, fetch)

    def submit(self, job: Job, order: Order, pubs: list[Pub], *, decoupling: bool) -> str:
        options: dict[str, Any] = {
            "max_execution_time": job.max_seconds,
            "environment": {"job_tags": [job.tag, "rholink"]},
            "dynamical_decoupling": {"enable": decoupling},
        }
        if job.randomizations:
            options["twirling"] = {
                "enable_gates": True,
                "enable_measure": True,
                "num_randomizations": job.randomizations,
                "shots_per_randomization": job.chunk // job.randomizations,
            }

        def send(client: QiskitRuntimeService) -> str:
            sampler = Sampler(mode=_device(client, job.device), options=options)
            return sampler.run(pubs, shots=job.chunk).job_id()

        def arrived(failure: _Failure) -> str | None:
            found = self.find(job) if failure.status in (401, 429) else self.await_arrival(job)
            if not found and not failure.passes:
                raise RefusedError(
                    f"{job.device} did not take the job: {failure}. Nothing was charged for it."
                )
            return found[0].job_id if found else None

        return self._call(job, send, instead=arrived)

    def find(self, job: Job) -> list[Remote]:
        def fetch(client: QiskitRuntimeService) -> list[Remote]:
            found = list(_tagged(client, job.tag))
            # The listing may lag, and a user may have changed the tags.
            if job.job_id and job.job_id not in [each.job_id() for each in found]:
                try:
                    found.insert(0, client.job(job.job_id))
                except RuntimeJobNotFound:
                    gone = Remote(job.job_id, "failed", "IBM no longer has the job")
                    young = job.age_seconds < _UNLISTED_SECONDS
                    return [*map(_remote, found), Remote(job.job_id, "queued") if young else gone]
            return [_remote(each) for each in found]

        return self._call(job, fetch)

    def await_arrival(self, job: Job) -> list[Remote]:
        if found := self.find(job):
            return found
        time.sleep(SETTLE_SECONDS)
        return self.find(job)

    def queue_length(self, job: Job) -> int:
        return self._call(job, lambda client: _device(client, job.device).status().pending_jobs)

    def cancel(self, job: Job, job_id: str) -> None:
        def send(client: QiskitRuntimeService) -> None:
            with suppress(RuntimeInvalidStateError):
                client.job(job_id).cancel()

        self._call(job, send)

    def results(self, job: Job) -> Iterator[Bits] | None:
        for pause in (0, *PAUSES[:4]):  # A job may be listed as completed before its results are there.
            time.sleep(pause)
            if (result := self._call(job, lambda client: client.job(job.job_id).result())) is not None:
                return (pub.data[REGISTER].to_bool_array(order="little") for pub in result)
        return None

    def bill(self, job: Job, job_id: str) -> Bill:
        try:
            return self._try(job, lambda client: _bill(client.job(job_id).metrics().get("usage") or {}))
        except (_Failure, ServiceError):  # The bill is not worth holding up the results for.
            return Bill()

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._progress(line)

    def _call(
        self,
        job: Job | None,
        action: Callable[[QiskitRuntimeService], T],
        instead: Callable[[_Failure], T | None] = lambda failure: None,
    ) -> T:
        """Tries until the trouble passes. `instead` may supply the answer of a try that seemed to fail."""
        for pause in (*(PAUSES if job else PAUSES[:2]), None):
            try:
                return self._try(job, action)
            except _Failure as caught:
                failure = caught
            if (answer := instead(failure)) is not None:
                return answer
            if pause is None or not failure.passes:
                break
            trouble = "asks for a pause" if failure.status == 429 else f"did not answer well ({failure})"
            self._progress(f"IBM {trouble}. Trying again in {pause} s.")
            time.sleep(pause)
        cure = "Run the same command again later" if failure.passes else "Mend that, and run it again"
        raise ServiceError(f"A request to IBM failed: {failure}. {cure}; no job is lost or sent twice.")

    def _try(self, job: Job | None, action: Callable[[QiskitRuntimeService], T]) -> T:
        try:
            with warnings.catch_warnings(action="ignore"):
                return action(self._client(job.instance if job else self._crn))
        except InputError as error:
            failure: Exception = ServiceError(scrub(str(error)))
        except Exception as error:
            failure = _Failure(_one_line(getattr(error, "message", None) or error), _status(error))
            if _status(error) == 401:
                self._clients.clear()  # The access token has expired, and a new client logs in again.
        raise failure  # Outside the handler, so that nothing is chained.

    def _client(self, crn: str | None) -> QiskitRuntimeService:
        if self._process != os.getpid():  # A fork must not share its parent's connections.
            self._process, self._clients = os.getpid(), {}
        if crn is None or crn not in self._clients:
            chosen = _instance(crn or self._named)
            if crn is None:
                self._progress(f"Using the IBM instance {chosen['name']} ({chosen['plan']} plan).")
                crn = self._crn = chosen["crn"]
            self._clients[crn] = _Client(instance=crn, filename=str(account_file()))
        return self._clients[crn]


def _instance(named: str | None) -> dict[str, Any]:
    """The instance that the user has named, here or with the account, or else a free one."""
    check_access()
    account = AccountManager.get(filename=str(account_file()))
    keep_secret(account.token)
    try:
        instances = account.list_instances()
    except Exception as error:
        if _status(error) not in (400, 401, 403):
            raise
        raise InputError(
            f"IBM refused the API key, which may have expired. Create another at {SIGN_UP}, set "
            "QISKIT_IBM_TOKEN or save the account again, and run the same command; no job is lost."
        ) from None
    named = named or (account.instance if account.instance != "auto" else None)
    known = ", ".join(f"{each['name']} ({each['plan']} plan)" for each in instances) or "none"
    if named:
        found = [each for each in instances if named in (each["crn"], each["name"])]
        if len(found) != 1:
            raise InputError(
                f"The account has {len(found) or 'no'} instances called {named!r}; it has {known}. Name one "
                "of its own by its CRN, or use the account that has this one."
            )
        return found[0]
    free = [each for each in instances if each["pricing_type"] == "free"]
    if not free:
        raise InputError(
            f"The account has no free instance; it has {known}. Create one on the Open Plan at {SIGN_UP} or, "
            "to pay, name one with instance= or QISKIT_IBM_INSTANCE."
        )
    return min(free, key=lambda each: f":{account.region}:" not in each["crn"])


def _listed(client: QiskitRuntimeService) -> dict[str, dict[str, Any]]:
    # Asked directly, since the service reports a lost connection as an instance without devices.
    listed = client._active_api_client.list_backends()
    return {each["name"]: each for each in listed if each.get("class") != "mock"}


def _best_device(client: QiskitRuntimeService, qubits: int | None) -> str:
    listed = _listed(client)
    running = [_device(client, name) for name in listed if not _pause(client, name)]
    if not running:
        known = ", ".join(listed) or "none"
        raise InputError(
            f"Each device of the instance is paused or offline; it has {known}. Wait, or name one."
        )
    fitting = [each for each in running if each.configuration().n_qubits == qubits] or running
    costs = {each.name: max(EXECUTION_SECONDS, _rest(each)) for each in fitting}
    cheap = [name for name, cost in costs.items() if cost <= _MOST_COST_RATIO * min(costs.values())]
    return min(cheap, key=lambda name: listed[name]["queue_length"])


def _device(client: QiskitRuntimeService, name: str) -> IBMBackend:
    listed = _listed(client)
    known = ", ".join(listed) or "none"
    if name not in listed:
        raise InputError(
            f"The instance has no device {name!r}; it has {known}. Name one, or fake_fez to rehearse."
        )
    if not (found := client.backends(name)):
        raise RequestException(f"the description of {name} did not arrive")
    return found[0]


def _rest(backend: IBMBackend) -> float:
    return getattr(backend.configuration(), "default_rep_delay", None) or 0.0


def _pause(client: QiskitRuntimeService, name: str) -> str | None:
    """Why a device is not running jobs, in IBM's words."""
    listed = _listed(client).get(name, {}).get("status", {})
    if listed.get("name") != "online":
        return _one_line(listed.get("reason") or listed.get("name") or "not listed")
    status = client._active_api_client.backend_status(name)
    active = status["operational"] and status["status_msg"] == "active"
    return None if active else _one_line(status["status_msg"] or "not operational")


def _tagged(client: QiskitRuntimeService, tag: str) -> Iterator[Any]:
    """A service that does not understand the filter lists all of the instance's jobs."""
    for skip in itertools.count(0, _PAGE):
        page = client.jobs(limit=_PAGE, skip=skip, job_tags=[tag], descending=False)
        yield from (each for each in page if tag in (each.tags or ()))
        if len(page) != _PAGE:
            return


def _quota_seconds(usage: dict[str, Any], jobs: list[Job]) -> float | None:
    """Resource units become seconds at the rate of the latest bill, or else of the instance's own limit."""
    if usage.get("usage_limit_reached") or usage.get("usage_limit_ru") == 0:
        return 0.0
    if (units := usage.get("usage_remaining_ru")) is None:
        return usage.get("usage_remaining_seconds")
    pairs = [(job.seconds, job.resource_units) for job in reversed(jobs) if job.settled]
    pairs += [(usage.get("usage_limit_seconds"), usage.get("usage_limit_ru")), (SECONDS_PER_RESOURCE_UNIT, 1)]
    return units * next(seconds / each for seconds, each in pairs if seconds and each)


def _bill(usage: dict[str, Any]) -> Bill:
    metrics: list[Any] = [(each.get("metric") or {}).get("value") for each in usage.get("details") or ()]
    seconds = sum(metrics) if metrics and None not in metrics else usage.get("qpu_charge_time_seconds")
    return Bill(seconds, usage.get("value"), usage.get("status", "pending") != "pending")


def _remote(job: Any) -> Remote:
    state = _STATES.get(job.status(), "queued")
    reason = job._reason or job.error_message() if state in ("failed", "cancelled") else None
    return Remote(job.job_id(), state, _one_line(reason) if reason else None)


def _one_line(text: object) -> str:
    return textwrap.shorten(scrub(str(text)), 500, placeholder=" …").rstrip(".")


def _status(error: BaseException | None) -> int | None:
    """The client wraps its errors in several ways, and the innermost HTTP status tells what happened."""
    status = None
    while error is not None:
        code = getattr(getattr(error, "response", None), "status_code", getattr(error, "status_code", None))
        if isinstance(code, int) and code > 0:
            return code
        if isinstance(error, RequestException):
            status = _NO_ANSWER
        error = error.__cause__ or error.__context__
    return status
