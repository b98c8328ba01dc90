from testkit.samples import build_ham, build_message
from testkit.stored_mail import submit_report
from testkit.web_client import follow_link, get_text, press_button


def test_withdrawing_users_reports_asks_first(admin, store, send_mail):
    verdict_id = send_mail(raw := build_ham(30), "ann@example.org")
    identity = store.history.get_verdict(verdict_id).identity
    submit_report(store, raw, "spam", "ann@example.org")
    page = press_button(admin, admin.get(f"/message?id={verdict_id}"), "Report as spam")
    page = press_button(admin, page, "Withdraw the administrator's report")
    assert store.reports.get_labels(identity) == {"ann@example.org": "spam"}
    confirmation = press_button(admin, page, "Withdraw all reports")
    assert "Withdraw 1 report? Reported by ann@example.org" in get_text(confirmation)
    assert store.reports.get_labels(identity) == {"ann@example.org": "spam"}
    assert press_button(admin, confirmation, "Withdraw 1 report").url == page.url
    assert store.reports.get_labels(identity) == {}


def test_reports_are_filtered_paged_and_undone(admin, store):
    for number in range(52):
        submit_report(store, build_message(subject=f"Note {number}"), "spam" if number else "ham", "eve@example.org")
    listing = admin.get("/reports", params={"user": "Eve@example.org"})
    assert "52 reports" in get_text(listing)
    assert "Note 51" in follow_link(admin, follow_link(admin, listing, "Older"), "Newer").text
    ham_listing = admin.get("/reports", params={"user": "eve@example.org", "label": "ham"})
    result = press_button(admin, press_button(admin, ham_listing, "Undo"), "Withdraw 1 report")
    assert "No report matches." in result.text
    confirmation = press_button(admin, listing, "Withdraw all reports by eve@example.org")
    assert "No report matches." in press_button(admin, confirmation, "Withdraw 51 reports").text
