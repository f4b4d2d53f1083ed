"""The "rankwire" backend of torch.distributed. Importing this registers it."""

from rankwire.torch.group import ProcessGroupRankwire, empty
from rankwire.torch.recovery import shrink
from rankwire.torch.startup import register

__all__ = ["ProcessGroupRankwire", "empty", "register", "shrink"]

register()
