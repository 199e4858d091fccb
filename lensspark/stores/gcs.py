"""Google Cloud Storage."""

import os
from functools import cached_property
from http import HTTPStatus
from typing import Any

import google.auth
import requests
from gcsfs.core import GCSFileSystem
from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError
from google.auth.transport.requests import Request

from lensspark.stores.bucket import PATIENCE_SECONDS, Access, Bucket

_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_GOOGLE = "https://storage.googleapis.com"
_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"


class GoogleBucket(Bucket):
    VARIABLES = (_KEY_FILE, "NO_GCE_CHECK")
    WHERE_KEYS_GO = f"set {_KEY_FILE}, or run gcloud auth application-default login"

    def delta_options(self) -> dict[str, str]:
        options = {"google_base_url": self.access["endpoint"], "allow_http": "true"}
        if self.access["anon"]:
            return options | {"google_skip_signature": "true"}
        return options | {"google_bearer_token": self._token()}

    def _connect(self, **options: bool) -> GCSFileSystem:
        # Its telemetry would ask the metadata address what kind of machine this is.
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "true")
        token = "anon" if self.access["anon"] else self._credentials
        return GCSFileSystem(token=token, endpoint_url=self.access["endpoint"], **options)

    def _examine(self) -> Access:
        host = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/") or _GOOGLE
        endpoint = host if "://" in host else f"http://{host}"
        try:
            anon = not (_KEY_FILE in os.environ or (host == _GOOGLE and self._finds_credentials()))
            status = requests.get(
                f"{endpoint}/storage/v1/b/{self.name}/o?maxResults=1",
                headers={} if anon else {"Authorization": f"Bearer {self._token()}"},
                timeout=PATIENCE_SECONDS,
            ).status_code
        except (DefaultCredentialsError, RefreshError) as error:
            raise self._bad_keys(str(error.args[0]).partition("\n")[0]) from None
        except (requests.RequestException, TransportError):
            raise self._unreachable(endpoint) from None
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST):
            raise self._missing()
        if anon and status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise self._private()
        if status == HTTPStatus.UNAUTHORIZED:
            raise self._bad_keys("the token was rejected")
        return {"anon": anon, "endpoint": endpoint}

    def _finds_credentials(self) -> bool:
        try:
            return self._credentials is not None
        except DefaultCredentialsError:
            return False

    def _token(self) -> str:
        if not self._credentials.valid:
            self._credentials.refresh(Request())
        return str(self._credentials.token)

    @cached_property
    def _credentials(self) -> Any:
        return google.auth.default([_SCOPE])[0]
