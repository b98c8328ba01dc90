"""`filterd history` and the event log, with mail that passed through a real Postfix."""

import json
import re

from testkit.daemon import Daemon
from testkit.postfix import Postfix
from testkit.samples import GTUBE, build_message
from testkit.waiting import wait_until

ANN, BOB = "ann@example.org", "bob@example.org"


def test_a_message_is_traced_by_any_of_its_log_lines_through_release_and_report(tmp_path):
    policy = {"quarantine_at": 500, "tag_only_for": ["bob"], "aliases": {"info@example.org": ANN}}
    with (
        Postfix(main=f"virtual_alias_maps = inline:{{team@example.org={BOB}}}") as postfix,
        Daemon(tmp_path, policy=policy, **postfix.get_daemon_options()) as daemon,
    ):

        def search(*arguments, **options):
            output = daemon.run("history", "--json", *arguments, **options).stdout
            return [json.loads(line) for line in output.splitlines()]

        raw = build_message(GTUBE, message_id="<traced@example.com>")
        postfix.send(raw, recipients=["info+x@example.org", "team@example.org"])
        [delivery] = postfix.take_deliveries()
        [trace] = wait_until(lambda: search("--recipient", ANN))
        assert {each["address"]: each["status"] for each in trace["recipients"]} == {
            "info+x@example.org": "held",
            BOB: "tagged",
        }
        delivery_line = wait_until(lambda: re.search(r".*postfix/virtual.*status=sent.*", postfix.read_log()))[0]
        assert search(delivery_line) == search("-", input=delivery.raw.decode()) == [trace]
        assert search(trace["queue_id"], "--recipient", "team@example.org") == [trace]

        daemon.run("quarantine", "release", trace["id"])
        output = daemon.run("history", "traced@example.com").stdout
        for expected in ("info+x@example.org: released", "reported as ham by administrator"):
            assert expected in output
        for kind in ("released", "reported_ham"):
            wait_until(lambda kind=kind: f"id={trace['id']} event={kind}" in daemon.read_log())
