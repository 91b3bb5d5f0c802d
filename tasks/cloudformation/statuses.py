"""What each status of a stack allows."""

from reconciler.engine import NeedsReplacement, Problem, ReconError

GONE = "DELETE_COMPLETE"
SHELL = "REVIEW_IN_PROGRESS"
"""What a change set of type CREATE leaves until it is executed. It holds nothing, and never moves by itself."""
EMPTIED = "ROLLBACK_COMPLETE"
HALF_UPDATED = "UPDATE_FAILED"
SOUND = (
    "CREATE_COMPLETE",
    "UPDATE_COMPLETE",
    "IMPORT_COMPLETE",
    "UPDATE_ROLLBACK_COMPLETE",
    "IMPORT_ROLLBACK_COMPLETE",
)
UPDATABLE = (*SOUND, HALF_UPDATED)

_ONLY_DELETABLE = {
    "CREATE_FAILED": "its first create failed, and what that made was kept",
    "ROLLBACK_FAILED": "its first create failed, and so did the rollback",
    "DELETE_FAILED": "it could not be deleted",
}


def is_busy(status: str) -> bool:
    return status.endswith("_IN_PROGRESS") and status != SHELL


def require_updatable(status: str, stack_name: str, task_id: str) -> None:
    if status == EMPTIED:
        message = f"is {status}: its first create was rolled back, so it is deleted and created again"
        raise NeedsReplacement(message, harmless=True)
    if status in _ONLY_DELETABLE:
        remedy = f"See its events for the cause, then pass --replace {task_id} to delete it and create it anew."
        raise NeedsReplacement(Problem(f"is {status}: {_ONLY_DELETABLE[status]}", remedy))
    if status not in UPDATABLE:
        remedy = "See its events for the cause, and mend that"
        if status == "UPDATE_ROLLBACK_FAILED":
            remedy += f"; then run `aws cloudformation continue-update-rollback --stack-name {stack_name}`"
        raise ReconError(f"is {status}, and cannot be updated", remedy=f"{remedy}.")
