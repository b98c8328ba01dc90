"""Changing a recipient's own allow and block entries."""

import json

from starlette.exceptions import HTTPException

from filterd.config.list_entries import AddressPattern
from filterd.monitoring.log import write_log
from filterd.store.recipient_lists import ListName
from filterd.web.page_request import PageRequest

LIST_ACTIONS: dict[str, ListName | None] = {"allow": "allow", "block": "block", "unlist": None}
_MAX_PATTERN_LENGTH = 254


def change_list_entry(page: PageRequest, mailbox: str, actor: str) -> str:
    """Apply the form's `do` to its `pattern`, and return the notice to show."""
    list_name, text = LIST_ACTIONS[page.fields["do"]], page.fields.get("pattern", "").strip()
    try:
        pattern = AddressPattern(text.rpartition("<")[2].removesuffix(">"))
    except ValueError:
        pattern = None
    if not pattern or "." not in pattern or not pattern.isprintable() or len(pattern) > _MAX_PATTERN_LENGTH:
        raise HTTPException(400, "Enter one address or domain, such as news@shop.example or shop.example.")
    page.recipient_lists.set_entry(mailbox, str(pattern), list_name)
    event = f"{list_name}_listed" if list_name else "unlisted"
    write_log(f"event={event} recipient={json.dumps(mailbox)} entry={json.dumps(pattern)} by={json.dumps(actor)}")
    if list_name == "allow" and not (page.settings.authserv_id or page.settings.dns.enabled):
        return f"Saved {pattern}, but it has no effect until the administrator sets up sender verification."
    if list_name == "allow":
        return f"Mail from {pattern} will be delivered whenever it is verified to come from there."
    return f"Mail from {pattern} will be marked as spam." if list_name else f"Removed {pattern}."
