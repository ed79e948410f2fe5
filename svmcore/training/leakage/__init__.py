"""What would make a held-out score better than the score on new data: copies, entities, time, a column that tells."""

from svmcore.training.leakage.plan import Plan, plan_split

__all__ = ["Plan", "plan_split"]
