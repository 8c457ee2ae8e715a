"""The HTTP client for the chat API."""

from guard.upstream.client import Fetched, Upstream, UpstreamError, check_url

__all__ = ["Fetched", "Upstream", "UpstreamError", "check_url"]
