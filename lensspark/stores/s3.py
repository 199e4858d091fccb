"""Amazon S3, and the servers that speak its protocol."""

from functools import cached_property
from http import HTTPStatus
from typing import Any

import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.credentials import RefreshableCredentials
from s3fs import S3FileSystem

from lensspark.errors import InputError
from lensspark.stores.bucket import PATIENCE_SECONDS, Access, Bucket

_BAD_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}


class S3Bucket(Bucket):
    VARIABLES = ("AWS_EC2_METADATA_DISABLED",)
    WHERE_KEYS_GO = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"

    def delta_options(self) -> dict[str, str]:
        # Given no endpoint, delta-rs starts Amazon's SDK, which asks the metadata address.
        options = {
            "aws_endpoint": self.access["endpoint"],
            "aws_region": self.access["region"],
            "aws_allow_http": "true",
            "aws_conditional_put": "etag",
        }
        return options | ({"aws_skip_signature": "true"} if self.access["anon"] else self._keys())

    def variables(self) -> dict[str, str]:
        # Executors lack the driver's profiles. But a role's keys expire, so they use their own.
        if self.access["anon"] or isinstance(self._credentials, RefreshableCredentials):
            return super().variables()
        return super().variables() | {name.upper(): key for name, key in self._keys().items()}

    def _connect(self, **options: bool) -> S3FileSystem:
        return S3FileSystem(
            anon=self.access["anon"],
            endpoint_url=self.access["endpoint"],
            client_kwargs={"region_name": self.access["region"]},
            **options,
        )

    def _examine(self) -> Access:
        try:
            client = self._client(None)
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            raise InputError(f"{self.uri}: {' '.join(str(error).split())}") from None
        try:
            region = self._find_region(client)
        except (exceptions.ConnectionError, exceptions.HTTPClientError):
            raise self._unreachable(client.meta.endpoint_url) from None
        except exceptions.ParamValidationError:
            raise self._missing() from None
        except exceptions.BotoCoreError as error:  # such as a login that has lapsed
            raise self._bad_keys(" ".join(str(error).split())) from None
        endpoint = self._client(region).meta.endpoint_url
        return {"anon": self._credentials is None, "region": region, "endpoint": endpoint}

    def _find_region(self, client: Any) -> str:
        answer = _answer(client.head_bucket, Bucket=self.name)["ResponseMetadata"]
        if answer["HTTPStatusCode"] == HTTPStatus.NOT_FOUND:
            raise self._missing()
        if answer["HTTPStatusCode"] in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN):
            if self._credentials is None:
                raise self._private()
            # The answer to a HEAD has no body to say why.
            listing = _answer(client.list_objects_v2, Bucket=self.name, MaxKeys=1)
            if (reason := listing.get("Error", {}).get("Code")) in _BAD_KEYS:
                raise self._bad_keys(reason)
        return str(answer["HTTPHeaders"].get("x-amz-bucket-region") or client.meta.region_name)

    def _client(self, region: str | None) -> Any:
        config = Config(
            signature_version=UNSIGNED if self._credentials is None else None,
            connect_timeout=PATIENCE_SECONDS,
            read_timeout=PATIENCE_SECONDS,
            retries={"total_max_attempts": 1},
        )
        return self._session.create_client("s3", region, config=config)

    def _keys(self) -> dict[str, str]:
        keys = self._credentials.get_frozen_credentials()
        found = {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
        return found | ({"aws_session_token": keys.token} if keys.token else {})

    @cached_property
    def _session(self) -> Any:
        return botocore.session.get_session()

    @cached_property
    def _credentials(self) -> Any:
        return self._session.get_credentials()


def _answer(request: Any, **parameters: object) -> Any:
    """The store's answer, also when that is a refusal."""
    try:
        return request(**parameters)
    except exceptions.ClientError as error:
        return error.response
