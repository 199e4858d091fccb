"""Azure's Data Lake and Blob storage."""

import logging
import re
from http import HTTPStatus
from typing import Any

from adlfs import AzureBlobFileSystem
from azure.core import exceptions
from azure.storage.blob import ContainerClient

from lensspark.errors import InputError
from lensspark.stores.bucket import PATIENCE_SECONDS, Access, Bucket

_URI = re.compile(r"abfss://[^@]+@(\w+)\.dfs\.core\.windows\.net")
_SCOPE = "https://storage.azure.com/.default"
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)

# Finding no identity is normal for a public container, and would log a page of warnings.
logging.getLogger("azure.identity").setLevel(logging.ERROR)


class _FileSystem(AzureBlobFileSystem):  # type: ignore[misc]
    def unstrip_protocol(self, name: str) -> str:
        container, slash, rest = self._strip_protocol(name).partition("/")
        return f"abfss://{container}@{self.account_name}.dfs.core.windows.net{slash}{rest}"


class AzureContainer(Bucket):
    VARIABLES = (
        *(f"AZURE_STORAGE_{name}" for name in ("CONNECTION_STRING", "ACCOUNT_KEY", "SAS_TOKEN")),
        *(
            f"{prefix}_{name}"
            for prefix in ("AZURE", "AZURE_STORAGE")
            for name in ("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET")
        ),
        "AZURE_TOKEN_CREDENTIALS",
    )
    WHERE_KEYS_GO = "set AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN, or run az login"

    def delta_options(self) -> dict[str, str]:
        client, identity = self.filesystem.service_client, self.filesystem.sync_credential
        endpoint, _, signature = client.url.partition("?")
        options = {"azure_endpoint": endpoint.rstrip("/"), "azure_allow_http": "true"}
        if self.access["anon"]:
            return options | {"azure_skip_signature": "true"}
        if identity:
            return options | {"azure_storage_token": identity.get_token(_SCOPE).token}
        if signature:
            return options | {"azure_storage_sas_key": signature}
        return options | {"azure_storage_account_key": client.credential.account_key}

    def _connect(self, **options: bool) -> _FileSystem:
        return _FileSystem(self._account, anon=self.access["anon"], **options)

    def _examine(self) -> Access:
        account = self._account
        try:
            found = _FileSystem(account, skip_instance_cache=True)
        except ValueError:  # Its message can quote the key.
            raise self._bad_keys("they are malformed") from None
        client = found.service_client
        if client.account_name not in (None, account):
            raise self._bad_keys(f"they are for the account {client.account_name}")
        credential = self._signed_in(found) if found.sync_credential else client.credential
        anon = credential is None and "?" not in client.url
        self._list_one(client.url, credential, anon)
        return {"anon": anon}

    def _signed_in(self, found: _FileSystem) -> Any:
        """The service principal, managed identity or login that adlfs chose, if there is one."""
        try:
            found.sync_credential.get_token(_SCOPE)
        except exceptions.ClientAuthenticationError:
            if found.client_id:
                raise self._bad_keys("the service principal cannot sign in") from None
            return None
        return found.sync_credential

    def _list_one(self, url: str, credential: Any, anon: bool) -> None:
        patience = {"connection_timeout": PATIENCE_SECONDS, "read_timeout": PATIENCE_SECONDS}
        try:
            with ContainerClient(url, self.name, credential, retry_total=0, **patience) as client:
                next(client.list_blob_names(results_per_page=1), None)
        except (exceptions.ServiceRequestError, exceptions.ServiceResponseError):
            raise self._unreachable(url) from None
        except exceptions.HttpResponseError as error:
            status, reason = error.status_code, getattr(error, "error_code", None)
            if status in (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST):
                raise self._missing() from None
            if anon and status in (*_DENIED, HTTPStatus.CONFLICT):
                raise self._private() from None
            if status in _DENIED and reason != "AuthorizationPermissionMismatch":
                raise self._bad_keys(str(error.reason).partition(".")[0]) from None
            if status is None and isinstance(error, exceptions.ClientAuthenticationError):
                raise self._bad_keys("they are malformed") from None

    @property
    def _account(self) -> str:
        if not (found := _URI.fullmatch(self.uri)):
            raise InputError(
                f"{self.uri}: write it as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
            )
        return found[1]
