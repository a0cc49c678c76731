"""The stand-in's endpoints, its queue, and the faults that tests can inject."""

import functools
import json
import re
import socketserver
import threading
import time
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jwt
import numpy as np
import qiskit_ibm_runtime

from . import simulate
from .blockade.sitecustomize import HOST

KEY = "stand-in-api-key-6f1d0c9a7b3e"
FREE, PAID = (f"crn:v1:bluemix:public:quantum-computing:us-east:a/0:{name}::" for name in ("free", "paid"))
MAX_EXECUTIONS = 10_000_000
_PLANS = {FREE: ("open-instance", "Open", "free"), PAID: ("paid-instance", "Pay-As-You-Go", "paygo")}


class Refusal(Exception):
    """An HTTP status and its message. Without a status, the connection is dropped."""


@dataclass
class RemoteJob:
    id: str
    request: dict
    instance: str
    program: object
    fate: str = "Completed"
    status: str = "Queued"
    reason: str | None = None
    code: int | None = None
    looks: int = 0
    seconds: float = 0.0
    result: str = ""

    @property
    def bindings(self):
        return sum(int(np.prod(item.shape)) for item in self.program.items)

    @property
    def executions(self):
        return self.program.shots * self.bindings

    @property
    def pending(self):
        return self.status in ("Queued", "Running")


class StandIn:
    """Jobs run one at a time, and move on a step each time that they are looked at.

    Attributes:
        devices: Each device's queue length. "ibm_x" has the files of the fake device "fake_x".
        faults: What befalls the next submissions, in order: None, "502" or "drop" (both after acceptance),
            "lost" (dropped before it), "429", "400", "duplicate", "fail", "cancel", or a function that
            gets another which accepts the job.
        hold: While True, jobs stay in the queue.
        outage: The number of requests that are yet to be dropped.
        broken: Qubits whose readout the calibration reports as useless.
        misread: From a qubit to its chances of reading 0 as 1, and 1 as 0.
        sampler: What runs circuits, in place of `simulate.sample`.
        uncalibrated: From a qubit to the entries that its calibration lacks, such as "readout_error".
        calibration: Fields that replace those of each device's properties.
        seconds_fields, max_shots: Whether the fields that IBM is retiring are still given.
        unit_seconds: The device time of one resource unit.
        pending_bills: The number of looks at a bill that are yet to find it pending.
        empty_results: The number of requests for results that are yet to get a 204.
        ignores_tags: Whether a search by tag lists every job.
        hangs: The number of requests for the list of devices that are yet to get no answer.
        paused: From a device to where its maintenance shows, "list" or "status".
        rests: From a device to the microseconds between its shots, in place of its own.
    """

    def __init__(self, devices=None, quota_seconds=600):
        self.devices = devices or {"ibm_fez": 3, "ibm_brisbane": 40}
        self.quota_seconds, self.key, self.instances = quota_seconds, KEY, [PAID, FREE]
        self.faults, self.hold, self.outage, self.broken = [], False, 0, set()
        self.execution_seconds, self.binding_seconds, self.unit_seconds = 0.00035, 0.001, 60
        self.seconds_fields = self.max_shots = True
        self.pending_bills = self.empty_results = self.hangs = 0
        self.ignores_tags, self.paused, self.rests = False, {}, {}
        self.uncalibrated, self.calibration, self._closed = {}, {}, threading.Event()
        self.misread = lambda qubit: (0.0, 0.0)
        self.sampler = lambda *arguments: simulate.sample(*arguments, self.misread)
        self.jobs, self.requests, self.errors, self.tokens, self._valid = [], [], [], [], set()
        self._generator, self._lock = np.random.default_rng(0), threading.RLock()
        self._server = socketserver.ThreadingTCPServer((HOST, 0), functools.partial(_Handler, self))
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        self.url = f"http://{HOST}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def charged_seconds(self):
        return sum(job.seconds for job in self.jobs)

    @property
    def statuses(self):
        return [job.status for job in self.jobs]

    def expire_tokens(self):
        self._valid.clear()

    def answer(self, method, address, headers, body):
        if self.hangs and urlsplit(address).path.endswith("/backends"):
            self.hangs -= 1
            self._closed.wait()
            raise Refusal(None, "")
        with self._lock:
            path, query = urlsplit(address).path, parse_qs(urlsplit(address).query)
            self.requests.append((method, path))
            if self.outage:
                self.outage -= 1
                raise Refusal(None, "")
            if path == "/identity/token":
                return self._log_in(parse_qs(body.decode())["apikey"][0])
            if headers["Authorization"].removeprefix("Bearer ") not in self._valid:
                raise Refusal(401, f"Expired or unknown: {headers['Authorization']}")
            if path == "/v3/resources/search":
                return {"items": [_instance(crn) for crn in self.instances]}
            if path.startswith("/catalog/"):
                _, plan, pricing = next(each for each in _PLANS.values() if path.endswith(each[2]))
                return {
                    "overview_ui": {"en": {"display_name": plan}},
                    "metadata": {"pricing": {"type": pricing}},
                }
            route = f"{method} {path.removeprefix('/experimental')}"
            return self._runtime(route, query, headers["Service-CRN"], body)

    def _log_in(self, key):
        if key != self.key:
            raise Refusal(400, f"The API key {key} could not be found")  # As careless as a server can be.
        now = int(time.time())
        self.tokens.append(jwt.encode({"iat": now, "exp": now + 3600, "n": len(self.tokens)}, "x" * 32))
        self._valid.add(self.tokens[-1])
        return {"access_token": self.tokens[-1]}

    def _runtime(self, route, query, instance, body):
        if route == "GET /backends":
            return {"devices": [self._device(name) for name in self.devices]}
        if match := re.fullmatch(r"GET /backends/(\w+)/(\w+)", route):
            return self._describe(*match.groups())
        if route == "GET /instances/usage":
            seconds = {"consumed": self.charged_seconds}
            seconds |= {"limit": self.quota_seconds} if instance == FREE else {}
            usage = {f"usage_{name}_ru": each / self.unit_seconds for name, each in seconds.items()}
            usage |= {f"usage_{name}_seconds": each for name, each in seconds.items() if self.seconds_fields}
            return usage | {"usage_limit_reached": instance == FREE and self._is_exhausted()}
        if route == "POST /sessions":
            raise Refusal(400, "Sessions are not available on the Open Plan")
        if route == "POST /jobs":
            return self._submit(json.loads(body), instance)
        own = {job.id: job for job in self.jobs if job.instance == instance}
        if route == "GET /jobs":
            tags, pending = set(() if self.ignores_tags else query.get("tags", ())), "pending" in query
            found = [job for job in own.values() if tags <= set(job.request.get("tags", ()))]
            found = [_listing(job) for job in found if job.pending or not pending]
            found = found if query.get("sort") == ["ASC"] else found[::-1]
            start, size = (
                int(query.get(name, [usual])[0]) for name, usual in (("offset", 0), ("limit", 200))
            )
            return {"jobs": found[start : start + size], "count": len(found)}
        match = re.fullmatch(r"(GET|POST) /jobs/([\w-]+)/?(\w*)", route)
        if not match or match[2] not in own:
            raise Refusal(404, f"Nothing at {route}")
        return self._about(own[match[2]], match[3])

    def _device(self, name):
        paused = {"name": "paused", "reason": "maintenance"}
        status = paused if self.paused.get(name) == "list" else {"name": "online"}
        return {"name": name, "status": status, "queue_length": self.devices[name]}

    def _configuration(self, device):
        chip = _file(device, "conf") | {"backend_name": device}
        chip["default_rep_delay"] = self.rests.get(device, chip["default_rep_delay"])
        return {name: value for name, value in chip.items() if name != "max_shots" or self.max_shots}

    def _describe(self, device, what):
        if what == "status":
            status = "maintenance" if device in self.paused else "active"
            return {"state": True, "status": status, "length_queue": self.devices[device]}
        if what == "configuration":
            return self._configuration(device)
        qubits = [list(map(dict, qubit)) for qubit in _file(device, "props")["qubits"]]
        for entry in (entry for qubit in self.broken for entry in qubits[qubit]):
            entry["value"] = 0.5 if entry["name"] == "readout_error" else entry["value"]
        for qubit, names in self.uncalibrated.items():
            qubits[qubit] = [entry for entry in qubits[qubit] if entry["name"] not in names]
        return _file(device, "props") | {"qubits": qubits} | self.calibration

    def _submit(self, request, instance):
        program = simulate.decode(request["params"])
        self._check(request, instance, program)
        fault = self.faults.pop(0) if self.faults else None

        def accept():
            fate = {"fail": "Failed", "cancel": "Cancelled"}.get(fault, "Completed")
            self.jobs.append(RemoteJob(f"job-{len(self.jobs)}", request, instance, program, fate))

        if callable(fault):
            fault(accept)
            raise Refusal(None, "")
        for _ in range({"lost": 0, "429": 0, "400": 0, "duplicate": 2}.get(fault, 1)):
            accept()
        if fault in ("502", "429", "400", "drop", "lost"):
            raise Refusal(int(fault) if fault.isdigit() else None, f"Fault {fault} for the key {self.key}")
        return {"id": self.jobs[-1].id, "backend": request["backend"]}

    def _check(self, request, instance, program):
        if instance == FREE and (request.get("session_id") or request.get("start_session")):
            raise Refusal(400, "Sessions are not available on the Open Plan")
        chip = _file(request["backend"], "conf")
        places = {gate["name"]: set(map(tuple, gate.get("coupling_map") or ())) for gate in chip["gates"]}
        for circuit in (item.circuit for item in program.items):
            if circuit.num_qubits > chip["n_qubits"]:
                raise Refusal(400, "The circuit has too many qubits")
            for step in circuit.data:
                on = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
                native = step.name in chip["basis_gates"] and on in places[step.name]
                if not native and step.name not in ("measure", "reset", "delay", "barrier"):
                    raise Refusal(400, f"The instruction {step.name} on qubits {on} is not supported")
        executions = RemoteJob("", request, instance, program).executions
        if executions > MAX_EXECUTIONS:
            raise Refusal(400, "The job exceeds the limit on executions")

    def _about(self, job, what):
        if what == "results":
            if self.empty_results and job.status == "Completed":
                self.empty_results -= 1
                raise Refusal(204, "")
            return job.result
        if what == "metrics":
            return {"usage": self._bill(job)}
        if what == "cancel":
            if not job.pending:
                raise Refusal(409, "The job has ended")
            job.status = "Cancelled"
            return ""
        self._advance(job)
        return _listing(job)

    def _bill(self, job):
        pending = job.pending or self.pending_bills > 0
        self.pending_bills -= self.pending_bills > 0
        seconds = min(job.seconds, 1) if pending else job.seconds
        units = {"value": seconds / self.unit_seconds, "unit": "resource_units"}
        bill = units | {"details": [units | {"metric": {"id": "qpu", "value": seconds}}]}
        bill["status"] = "pending" if pending else "complete"
        return bill | ({"qpu_charge_time_seconds": seconds} if self.seconds_fields else {})

    def _advance(self, job):
        first = next((each for each in self.jobs if each.pending), None)
        if self.hold or job is not first or (job.instance == FREE and self._is_exhausted()):
            return
        job.looks += 1
        job.status = ("Queued", "Running", job.fate)[job.looks - 1]
        shot = max(
            self.execution_seconds, 1e-6 * self._configuration(job.request["backend"])["default_rep_delay"]
        )
        seconds = round(2 + shot * job.executions + self.binding_seconds * job.bindings, 1)
        if job.status == "Failed":
            job.reason, job.seconds = f"The control electronics lost their lock (key {self.key})", 1.0
        elif job.status == "Completed" and seconds > job.request.get("cost", seconds):
            job.status, job.reason, job.seconds = "Cancelled", "RAN TOO LONG", job.request["cost"]
            job.code = 1305
        elif job.status == "Completed":
            job.result, job.seconds = simulate.run(job.program, self._generator, self.sampler), seconds

    def _is_exhausted(self):
        return self.charged_seconds >= self.quota_seconds


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, stand_in, *arguments):
        self.stand_in = stand_in
        super().__init__(*arguments)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, self.stand_in.answer(self.command, self.path, self.headers, body)
        except Refusal as refusal:
            status, message = refusal.args
            reply = "" if status == 204 else {"errorMessage": message, "errors": [{"message": message}]}
        except Exception:
            self.stand_in.errors.append(traceback.format_exc())
            status, reply = 418, "The stand-in itself has failed."
        if status is not None:
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@functools.cache
def _file(device, kind):
    folder = Path(qiskit_ibm_runtime.__file__).parent / "fake_provider/backends" / device.removeprefix("ibm_")
    return json.loads(next(folder.glob(f"{kind}_*.json")).read_bytes())


def _instance(crn):
    name, _, pricing = _PLANS[crn]
    return {
        "crn": crn,
        "name": name,
        "tags": [],
        "service_plan_unique_id": pricing,
        "doc": {"extensions": [1]},
    }


def _listing(job):
    return {
        "id": job.id,
        "backend": job.request["backend"],
        "program": {"id": job.request["program_id"]},
        "tags": job.request.get("tags", []),
        "state": {"status": job.status, "reason": job.reason, "reason_code": job.code},
    }
