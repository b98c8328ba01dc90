"""Using the web pages over HTTP."""

import html
import re

import httpx

PASSWORD = "correct horse bättery"
API_TOKEN = "the token of the api"
REPORT_TOKEN = "the token for reports"


def parse_hidden_fields(response):
    return _parse_hidden_inputs(response.text)


def _parse_hidden_inputs(markup):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', markup)
    return {name: html.unescape(value) for name, value in found}


def log_in(client, password=PASSWORD, **options):
    return client.post("/login", data=parse_hidden_fields(client.get("/login")) | {"password": password}, **options)


def submit_form(client, do, ids, **fields):
    fields |= {"csrf": parse_hidden_fields(client.get("/"))["csrf"], "do": do, "id": ids}
    return client.post("/act", data=fields, follow_redirects=True)


def create_client(base_url, verify=False):
    return httpx.Client(base_url=base_url, trust_env=False, verify=verify, timeout=60)


def get_text(response):
    """The page's visible text, with single spaces."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def follow_link(client, page, label):
    url = re.search(rf'href="([^"]*)">{re.escape(label)}</a>', page.text)[1]
    return client.get(page.url.join(html.unescape(url)), follow_redirects=True)


def press_button(client, page, label, **fields):
    """Submit the first form that has a button with `label`, as a browser does. `fields` is the user's input."""
    for form in re.findall("(?s)<form .*?</form>", page.text):
        if button := re.search(f"<button([^>]*)>{re.escape(label)}</button>", form):
            attributes = dict(re.findall(r'(\w+)="([^"]*)"', form.partition(">")[0] + button[1]))
            data = _parse_hidden_inputs(form) | fields
            data |= {attributes["name"]: attributes["value"]} if "name" in attributes else {}
            url = page.url.join(attributes.get("formaction", attributes["action"]))
            return client.post(url, data=data, follow_redirects=True)
    raise AssertionError(f"no button {label!r} in: {get_text(page)}")
