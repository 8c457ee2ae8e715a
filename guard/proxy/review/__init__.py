"""The review page: what the guard flagged, and whether a person agrees."""

from guard.proxy.review.routes import review_routes

__all__ = ["review_routes"]
