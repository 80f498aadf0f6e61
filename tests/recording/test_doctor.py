from support.cli import gputap, gputap_json


def test_doctor_gives_a_remedy_for_each_lack_as_text_and_as_json():
    checks = gputap_json("doctor")["checks"]
    assert len(checks) > 5
    assert all(check["remedy"] for check in checks if not check["ok"])
    text = gputap("doctor").stdout
    assert all(check["name"] in text for check in checks)
