"""What is burning the budget: since when, in which traffic, and after which deploy."""

from core.cause.explain import find_cause

__all__ = ["find_cause"]
