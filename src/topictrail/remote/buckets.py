"""A bucket, through obstore. For S3, botocore finds the credentials, region and endpoint as AWS's own tools do."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from topictrail.errors import ConnectionFault, InputError

_REFUSALS = r"\b(?:InvalidAccessKeyId|SignatureDoesNotMatch|AccessDenied|ExpiredToken|InvalidToken|40[13] \w+)"


class Bucket:
    """Objects are named by their keys."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self.url = f"{scheme}://{rest.partition('/')[0]}"
        try:
            from obstore.store import from_url

            options = _s3_options(self.url) if scheme == "s3" else {}
        except ImportError:
            raise InputError(f"{url}: buckets need obstore. Install topictrail with its `s3` extra.") from None
        # The default limit of 30 seconds is on a whole download, however large.
        client = {"timeout": "1d", "read_timeout": "60s", "allow_http": "endpoint" in options}
        with self._explained():
            self._store = from_url(self.url, client_options=client, retry_config={"max_retries": 4}, **options)  # type: ignore[call-overload]

    def objects(self, prefix: str) -> Iterator[dict[str, Any]]:
        """Yield the `path`, `size`, `e_tag` and `last_modified` of the objects in a folder, a page at a time."""
        with self._explained():
            for page in self._store.list(prefix, chunk_size=1000):
                yield from page

    def find(self, key: str) -> dict[str, Any] | None:
        with self._explained():
            try:
                return self._store.head(key)
            except FileNotFoundError:
                return None

    def read(self, key: str) -> Iterator[bytes]:
        with self._explained():
            yield from self._store.get(key).stream()

    def write(self, key: str, content: Path | bytes) -> None:
        with self._explained():
            self._store.put(key, content)

    def delete(self, keys: list[str]) -> None:
        with self._explained():
            self._store.delete(keys)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            said = str(error).partition("\n\nDebug source")[0]
            if refusal := re.search(_REFUSALS, said):
                raise InputError(
                    f"{self.url}: access was refused ({refusal[0]}). Check the credentials (AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE), and what they may do in this bucket."
                ) from None
            if "NoSuchBucket" in said:
                raise InputError(f"{self.url}: there is no such bucket. Check its name.") from None
            if re.search("redirect|AuthorizationHeaderMalformed", said, re.IGNORECASE):
                raise InputError(f"{self.url}: the bucket is in another region. Set AWS_REGION to its own.") from None
            cause = " ".join(said.split())[-200:]
            raise ConnectionFault(
                f"{self.url}: the request failed ({cause}). Check the connection, and run again."
            ) from None


def key_of(url: str) -> str:
    return url.partition("://")[2].partition("/")[2]


def _s3_options(url: str) -> dict[str, Any]:
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        session = Session()
        endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        if (credentials := session.get_credentials()) is None:
            raise InputError(
                f"{url}: no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
    except BotoCoreError as error:
        raise InputError(f"{url}: the AWS settings cannot be used ({error}).") from None

    def current() -> dict[str, Any]:
        key, secret, token, *_ = credentials.get_frozen_credentials()
        return {
            "access_key_id": key,
            "secret_access_key": secret,
            "token": token,
            "expires_at": datetime.now(UTC) + timedelta(minutes=10),
        }

    named = {"endpoint": endpoint, "region": region}
    return {"credential_provider": current} | {name: value for name, value in named.items() if value}
