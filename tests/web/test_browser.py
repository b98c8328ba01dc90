"""The pages in Chromium: by keyboard, and at phone width."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from filterd.config.settings import Settings
from filterd.delivery.links import RecipientLinks
from testkit.browser import set_screen, start_chromium
from testkit.samples import build_ham, build_message
from testkit.sink import Sink
from testkit.stored_mail import submit_report
from testkit.waiting import wait_until
from testkit.web_client import PASSWORD


def type_keys(browser, *keys):
    ActionChains(browser, duration=0).send_keys(*keys).perform()


def focus_by_tab(browser, name):
    for _ in range(60):
        type_keys(browser, Keys.TAB)
        if browser.switch_to.active_element.accessible_name.strip() == name:
            return
    pytest.fail(f"the keyboard does not reach {name}")


def activate_control(browser, name, expected_text):
    focus_by_tab(browser, name)
    type_keys(browser, Keys.ENTER)
    wait_for_text(browser, expected_text)


def wait_for_text(browser, text):
    wait_until(lambda: text in browser.page_source, what=lambda: browser.page_source)


@pytest.fixture(scope="module")
def browser(daemon):
    with start_chromium() as opened:
        opened.get(daemon.url)
        opened.find_element(By.NAME, "password").send_keys(PASSWORD, Keys.ENTER)
        wait_for_text(opened, "Log out")
        yield opened


def test_the_administrator_searches_releases_and_deletes_by_keyboard(browser, daemon, sink, hold_mail):
    for number, subject in enumerate(("Invoice one", "Invoice two", "Lottery")):
        hold_mail(build_ham(70 + number, subject=subject))
    browser.get(f"{daemon.url}/quarantine")
    focus_by_tab(browser, "Find a message")
    type_keys(browser, "invoice", Keys.ENTER)
    wait_for_text(browser, "All matches (2)")
    focus_by_tab(browser, "Select Invoice one")
    type_keys(browser, Keys.SPACE, Keys.ENTER)  # Enter in a checkbox must not submit the form
    assert browser.switch_to.active_element.is_selected()
    assert sink.messages == []
    ActionChains(browser, duration=0).double_click(
        browser.find_element(By.CSS_SELECTOR, "[value=release_only]")
    ).perform()
    wait_for_text(browser, "Released 1 message, without a report.")
    assert (len(sink.messages), "query=invoice" in browser.current_url) == (1, True)

    activate_control(browser, "Invoice two", "Back to the list")
    activate_control(browser, "Delete", "cannot be restored")
    activate_control(browser, "Delete 1 message", "No held mail matches.")


def test_a_recipient_releases_by_keyboard_from_their_digest(browser, sink, hold_mail, get_digest_links):
    hold_mail(build_ham(73, subject="Choir"), to=["max@example.org"])
    browser.get(get_digest_links()["max@example.org"][-1])
    activate_control(browser, "Choir", "Back to the list")
    activate_control(browser, "Release and report as not spam", "No mail is held for you")
    activate_control(browser, "Recent mail", "Reported as not spam")
    assert [sent.recipients for sent in sink.messages] == [["max@example.org"]]


def test_a_messages_markup_stays_text_and_every_page_fits_a_phone(browser, daemon, store, hold_mail):
    with Sink() as listener:
        url = f"http://127.0.0.1:{listener.port}/"
        markup = f"\"'><script>document.title='ran'</script><img src={url}>"
        body = f"<link rel=stylesheet href={url}>{markup}<a href='{url}'>Click</a> &lt;img src={url}&gt; {'w' * 500}"
        raw = build_message(body, "text/html", subject=markup + "w" * 200, from_=f"{'w' * 200}@example.net")
        mailbox = f"{'w' * 60}@example.org"
        held_id = hold_mail(raw, to=[mailbox, f"{markup}@example.org"], sender=markup, age=0)
        submit_report(store, raw, "spam", mailbox)
        own_page = f"release?token={RecipientLinks(store, Settings()).create_token(mailbox)}"
        paths_with_markup = ["", "history", "quarantine", "reports", f"message?id={held_id}"]
        paths_with_markup += [own_page, f"{own_page}&view=history", f"{own_page}&id={held_id}"]
        set_screen(browser, 360, 740, mobile=True)
        for path in (*paths_with_markup, "health", f"lists?recipient={mailbox}", f"{own_page}&view=lists"):
            browser.get(f"{daemon.url}/{path}")
            assert ("<script>" in browser.find_element(By.TAG_NAME, "main").text) == (path in paths_with_markup), path
            assert browser.find_elements(By.CSS_SELECTOR, "script, img, main link, a[href^=http]") == []
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 360, path
        assert listener.connections == []
    assert [entry for entry in browser.get_log("browser") if "favicon" not in entry["message"]] == []
