"""Sums and integrals under a model's laws, as weighted sets of outcomes."""

from thetahat.expectation.blocks import Observed, expect, isolate, weighted_blocks
from thetahat.expectation.rules import nodes

__all__ = ["Observed", "expect", "isolate", "nodes", "weighted_blocks"]
