"""Keeping API keys, access tokens and CRNs out of messages, should IBM's servers or client repeat one."""

import logging
import re
from urllib.parse import quote_plus

# An access token, or a CRN, which holds the account's id.
_SECRET = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]*|crn(:|%3A)v1[\w:/%-]+", re.IGNORECASE)
_CLIENT_LOGGERS = ("qiskit_ibm_runtime", "ibm-cloud-sdk-core", "urllib3")
_keys: set[str] = set()


def keep_secret(key: str) -> None:
    """From now on, `scrub` and the client's loggers hide this key."""
    _keys.update({key.strip(), quote_plus(key.strip())} - {""})
    for name in [*_CLIENT_LOGGERS, *logging.root.manager.loggerDict]:
        if name.startswith(_CLIENT_LOGGERS):  # A logger's filter does not cover its children.
            logging.getLogger(name).addFilter(_scrub_record)


def scrub(text: str) -> str:
    for key in _keys:
        text = text.replace(key, "[hidden]")
    return _SECRET.sub("[hidden]", text)


def _scrub_record(record: logging.LogRecord) -> bool:
    record.msg, record.args, record.exc_info = scrub(record.getMessage()), (), None
    return True
