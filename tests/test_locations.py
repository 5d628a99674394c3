import pytest

from topictrail.locations import located, passwords_for


@pytest.mark.parametrize(
    ("given", "kept", "passwords"),
    [
        ("u:p%40ss@db:5432/x?table=t", "u@db:5432/x?table=t", ["p@ss"]),
        ("u:a b/c?d@e@db/x", "u@db/x", ["a b/c?d@e"]),
        ("me@corp:pw@db/x?application_name=a@b", "me%40corp@db/x?application_name=a@b", ["pw"]),
        ("u@db/x?password=a&table=t&sslpassword=b", "u@db/x?table=t", ["a", "b"]),
        ("db:5432/x?user=me@corp", "db:5432/x?user=me@corp", []),
        ("u@[::1]:5432/x?user=me@corp", "u@[::1]:5432/x?user=me@corp", []),
        ("u@db/x?query=SELECT 'a:b@c?password=d'", "u@db/x?query=SELECT 'a:b@c?password=d'", []),
    ],
)
def test_a_url_is_kept_without_its_passwords_and_names_the_same_host(monkeypatch, given, kept, passwords):
    monkeypatch.setattr("topictrail.locations._passwords", {})
    assert located(f"postgresql+psycopg://{given}") == f"postgresql://{kept}"
    assert list(passwords_for(f"postgresql://{kept}").values()) == passwords
