import json

import pytest

from testkit.samples import GTUBE, build_ham, build_message
from testkit.waiting import wait_until
from testkit.web_client import API_TOKEN, REPORT_TOKEN


def post_message(client, path, raw, token=API_TOKEN):
    return client.post(path, content=raw, headers={"Authorization": f"Bearer {token}"})


def test_check_agrees_with_classify(client, daemon):
    classified = json.loads(daemon.run("classify", "--json", "-", input=build_ham(1).decode()).stdout)
    checked = post_message(client, "/v1/check", build_ham(1)).json()
    for key in ("score", "confidence", "probability", "action", "model"):
        assert checked[key] == classified[key]
    assert "GTUBE" in post_message(client, "/v1/check", build_message(GTUBE)).json()["tests"]


@pytest.mark.parametrize(
    ("path", "token", "status"),
    [
        ("/v1/check", "wrong", 401),
        ("/v1/check", "None", 401),
        ("/v1/check", REPORT_TOKEN, 403),
        ("/v1/learn/spam?user=ann", "wrong", 401),
        ("/v1/learn/spam", REPORT_TOKEN, 403),
        ("/v1/learn/forget", REPORT_TOKEN, 403),
        ("/v1/learn/spam?user=", REPORT_TOKEN, 400),
        ("/v1/learn/spam?user=%3C%3E", REPORT_TOKEN, 400),
        ("/v1/learn/spam?usr=ann", API_TOKEN, 400),
        ("/v1/learn/eggs", API_TOKEN, 404),
    ],
)
def test_refusals_change_nothing(client, store, path, token, status):
    before = store.learning.reader.get_position()
    response = post_message(client, path, build_ham(2), token)
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert store.learning.reader.get_position() == before


def test_empty_and_oversized_messages_are_refused(client):
    for path in ("/v1/check", "/v1/learn/ham"):
        assert post_message(client, path, b"").status_code == 400
        assert post_message(client, path, iter([bytes(1 << 20), b"x"])).status_code == 413


def test_a_users_report_holds_for_them_and_the_administrators_for_all(client):
    def get_actions():
        checked = (
            post_message(client, f"/v1/check?recipient={name}@example.org", build_ham(3)).json()
            for name in ("ann", "bob")
        )
        return [each["action"] for each in checked]

    assert get_actions() == ["deliver", "deliver"]
    for changed in (True, False):
        assert post_message(client, "/v1/learn/spam?user=Ann@example.org", build_ham(3), REPORT_TOKEN).json() == {
            "changed": changed
        }
    wait_until(lambda: get_actions() == ["tag", "deliver"])
    post_message(client, "/v1/learn/spam", build_ham(3))
    wait_until(lambda: get_actions() == ["quarantine", "quarantine"])
    post_message(client, "/v1/learn/forget", build_ham(3))
    wait_until(lambda: get_actions() == ["deliver", "deliver"])


def test_the_history_search_agrees_with_the_command(client, daemon, send_mail):
    ids = [send_mail(build_ham(number, from_="api@example.net"), "ann+api@example.org") for number in (4, 5)]
    headers, parameters = {"Authorization": f"Bearer {API_TOKEN}"}, {"sender": "api@example.net", "limit": 1}
    first = client.get("/v1/history", params=parameters, headers=headers).json()
    second = client.get("/v1/history", params=parameters | {"before": first["older"]}, headers=headers).json()
    listed = [
        json.loads(line) for line in daemon.run("history", "--json", "--sender", "api@example.net").stdout.splitlines()
    ]
    assert first["messages"] + second["messages"] == listed
    assert ([each["id"] for each in listed], first["match_count"], second["older"]) == (ids[::-1], 2, None)


@pytest.mark.parametrize(
    ("query", "token", "status"),
    [
        ("", REPORT_TOKEN, 403),
        ("", "wrong", 401),
        *(
            (query, API_TOKEN, 400)
            for query in ("from=a", "sender=", "limit=0", "limit=1001", "before=x", "since=soon")
        ),
    ],
)
def test_a_bad_history_request_is_refused(client, query, token, status):
    response = client.get(f"/v1/history?{query}", headers={"Authorization": f"Bearer {token}"})
    assert (response.status_code, list(response.json())) == (status, ["error"])
