"""What can happen to a message."""

from enum import StrEnum


class Action(StrEnum):
    DELIVER = "deliver"
    TAG = "tag"
    QUARANTINE = "quarantine"
    REJECT = "reject"
