from filterd.doctor.attachments import check_attachment_reader


def test_a_missing_libarchive_is_a_problem(monkeypatch):
    assert [finding.level for finding in check_attachment_reader()] == ["ok"]
    monkeypatch.setenv("LIBARCHIVE", "libc.so.6")
    [finding] = check_attachment_reader()
    assert (finding.level, "libarchive is not installed" in finding.text) == ("PROBLEM", True)
