"""Logging in to Amazon MSK with IAM, by tokens that AWS's own library signs."""

import logging
from functools import cache
from typing import Any

from scorestream.connectors.kafka.errors import LoginFailed
from scorestream.errors import UsageError

log = logging.getLogger(__name__)


def iam_properties(region: str, profile: str | None) -> dict[str, Any]:
    """librdkafka calls back for a token on a thread of its own, and again before that one expires."""
    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": _signer(region, profile)}


class Signer:
    def __init__(self, region: str, profile: str | None) -> None:
        self._region, self._profile = region, profile

    def __call__(self, _config: str | None) -> tuple[str, float]:
        try:
            return self.token()
        except LoginFailed as failure:
            log.warning("%s", failure)
            raise

    def token(self) -> tuple[str, float]:
        """With its expiry, in seconds since 1970."""
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as provider  # type: ignore[import-untyped]
        except ImportError:
            raise UsageError("IAM on MSK needs an extra: pip install 'scorestream[msk]'") from None
        try:
            if self._profile:
                token, expiry = provider.generate_auth_token_from_profile(self._region, self._profile)
            else:
                token, expiry = provider.generate_auth_token(self._region)
        except Exception as error:
            # Where botocore finds no credentials, the library goes on with None.
            reason = "no AWS credentials were found" if isinstance(error, AttributeError) else error
            raise LoginFailed(f"cannot log in to MSK: {reason}") from None
        return token, expiry / 1000


@cache
def _signer(region: str, profile: str | None) -> Signer:
    """It is tried once here, since a client whose callback fails only says that it got no token in time."""
    (signer := Signer(region, profile)).token()
    return signer
