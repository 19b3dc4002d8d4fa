"""The only code that touches the SDK: credentials, one streamed call, and what its failures mean."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any
from urllib.parse import quote

import anthropic

from teamtree.engines.api.reply import Reply
from teamtree.errors import BadInput, NoCredentials

CONNECT_SECONDS = 10
LONGEST_CALL_SECONDS = 3600

_SET_A_KEY = "Set ANTHROPIC_API_KEY to a valid key."
_TOO_LONG = re.compile(r"too long|context[ _](length|limit|size|window)", re.IGNORECASE)
# An error in mid-stream comes under status 200, and only its type says what it is.
_STATUSES: dict[str | None, int] = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class Fault(Enum):
    BUSY = auto()  # The service asks for less traffic, which concerns the whole team.
    BROKEN = auto()  # This call went wrong, and the next may not.
    STALLED = auto()
    TOO_LONG = auto()
    REJECTED = auto()  # The same request would fail again.
    DENIED = auto()  # So would every member's.


@dataclass
class CallFailed(Exception):
    fault: Fault
    text: str
    retry_after: float | None = None


def require_credentials() -> None:
    """Raise BadInput unless the SDK finds credentials and an address. Nothing is sent."""
    client = _connect()
    key = client.api_key or client.auth_token
    if not (key or client.credentials):
        raise NoCredentials(
            "There are no credentials for the Anthropic API.",
            "Set ANTHROPIC_API_KEY, or see a scripted run with no key: `teamtree demo`.",
        )
    if key and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", key):
        name = "ANTHROPIC_API_KEY" if client.api_key else "ANTHROPIC_AUTH_TOKEN"
        raise BadInput(
            f"{name} holds a stray space, a line break or a character that is not ASCII.", "Set it again."
        )
    if client.base_url.scheme not in ("http", "https") or not client.base_url.host:
        raise BadInput("ANTHROPIC_BASE_URL is not a URL.", "Start it with https://, or unset it.")


def _connect() -> anthropic.AsyncAnthropic:
    try:
        return anthropic.AsyncAnthropic(max_retries=0)
    except Exception as error:  # Profiles, URLs, proxies and certificates each raise their own kind.
        raise BadInput(
            f"The Anthropic client cannot be set up: {error}",
            "Check the ANTHROPIC_* and proxy variables of your environment.",
        ) from None


def _limits(headers: Mapping[str, str]) -> dict[str, float]:
    """The share that is left of each rate limit."""
    shares = {}
    for name in ("requests", "input-tokens", "output-tokens", "tokens"):
        left, most = (
            headers.get(f"anthropic-ratelimit-{name}-{part}", "") for part in ("remaining", "limit")
        )
        if left.isdecimal() and most.isdecimal() and int(most):
            shares[name.replace("-", " ")] = min(1.0, int(left) / int(most))
    return shares


class Client:
    def __init__(self, stall_seconds: float) -> None:
        self._sdk = _connect()
        self._timeout = anthropic.Timeout(stall_seconds, connect=CONNECT_SECONDS)

    async def stream(
        self, member: str, body: bytes, reply: Reply, on_limits: Callable[[dict[str, float]], None]
    ) -> None:
        """Feed one whole answer to `reply`, or raise CallFailed. A refusal reports rate limits too."""
        try:
            async with asyncio.timeout(LONGEST_CALL_SECONDS):
                # `messages.stream` would walk the whole history and build a model for each event.
                events = await self._sdk.post(
                    "/v1/messages",
                    cast_to=object,
                    content=body,
                    options={"headers": {"X-Teamtree-Member": quote(member)}, "timeout": self._timeout},
                    stream=True,
                    stream_cls=anthropic.AsyncStream[Any],
                )
                on_limits(_limits(events.response.headers))
                async with events:
                    async for event in events:
                        reply.feed(event)
        except anthropic.APIStatusError as error:
            on_limits(_limits(error.response.headers))
            raise self._refusal(error) from None
        except (anthropic.APITimeoutError, TimeoutError):
            raise CallFailed(Fault.STALLED, "The API stopped answering.") from None
        except anthropic.APIConnectionError:
            host = self._sdk.base_url.netloc.decode()
            raise CallFailed(Fault.BROKEN, f"The connection to {host} failed.") from None
        except anthropic.AnthropicError as error:
            raise CallFailed(Fault.DENIED, f"The credentials cannot be used: {error} {_SET_A_KEY}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise CallFailed(Fault.BROKEN, f"The API's answer cannot be read: {error!r}.") from None
        if not reply.stop_reason:
            raise CallFailed(Fault.BROKEN, "The API's answer ended early.")

    async def close(self) -> None:
        await self._sdk.close()

    def _refusal(self, error: anthropic.APIStatusError) -> CallFailed:
        status = error.status_code if error.status_code != 200 else _STATUSES.get(error.type, 500)
        said = " ".join(str(error.api_message or error.message).split())[:500].rstrip(".")
        text = f"The API answered {status}: {said}."
        if status in (401, 403):
            return CallFailed(Fault.DENIED, f"{text} {_SET_A_KEY}")
        if status == 402 or "credit balance" in said:
            return CallFailed(Fault.DENIED, f"{text} Check the account's billing.")
        if status == 413 or (status == 400 and _TOO_LONG.search(said)):
            return CallFailed(Fault.TOO_LONG, text)
        if status == 404:
            return CallFailed(Fault.REJECTED, f"{text} Check the model's name and ANTHROPIC_BASE_URL.")
        if status < 500 and status not in (408, 409, 429):
            return CallFailed(Fault.REJECTED, text)
        retry_after = self._sdk._parse_retry_after_header(error.response.headers)
        return CallFailed(Fault.BUSY if status in (429, 503, 529) else Fault.BROKEN, text, retry_after)

    @property
    def renews_tokens(self) -> bool:
        """Whether the SDK drops a refused token, so that the next call is sent with a new one."""
        return self._sdk.credentials is not None
