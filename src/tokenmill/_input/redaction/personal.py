"""Finds e-mail addresses, and the user's name in home paths, in a row's JSON."""

import re
from collections.abc import Iterator

from tokenmill._input.redaction.secrets import Found

_NAME = rb"([\w\x80-\xff][\w.\x80-\xff-]{0,63}+)"
# Each pattern starts with a fixed word, which Python finds quickly. A path may follow an escaped
# line break, but not a host's name.
_HOMES = [
    re.compile(rb"/home(?:(?<![\w.]/home)|(?<=\\[nrt]/home)|(?<=\bmnt/home))\\{0,7}/" + _NAME),
    re.compile(rb"/Users(?:(?<![\w.]/Users)|(?<=\\[nrt]/Users)|(?<=/[a-z]/Users))\\{0,7}/" + _NAME),
    re.compile(rb"\\Users(?:\\\\){1,8}(?![\\\"])" + _NAME),
]
_AFTER_HOME = ("home/", "Users/", "Users\\", "-home-", "-Users-")
# These name no person.
_SHARED_NAMES = {
    *("user", "users", "username", "user1", "name", "yourname", "you", "me", "root", "admin"),
    *("administrator", "ubuntu", "debian", "runner", "runneradmin", "shared", "public"),
    *("default", "guest", "test", "dev", "developer", "app", "node", "ec2-user", "vagrant"),
    *("jovyan", "vscode", "codespace", "linuxbrew", "circleci", "jenkins", "travis", "git"),
    *("pi", "docker", "sandbox", "agent", "assistant", "claude", "codex", "foo", "example"),
}
# These are names, but also words of code or prose.
_ALSO_WORDS = {
    *("max", "min", "mark", "will", "bill", "art", "ray", "rob", "pat", "sue", "may", "sam"),
    *("don", "eve", "joy", "dawn", "frank", "grant", "chase", "drew", "hope", "king", "lane"),
    *("page", "rich", "miles", "sky", "sun", "data", "work", "code", "home", "main", "src"),
    *("web", "build", "deploy", "project", "workspace", "service", "system", "tool", "human"),
    *("model", "text", "type", "content", "bot", "api", "lab", "demo", "local"),
}

# Any two letters may be a country. Other endings are listed, since `a@b.weight` is Python.
_ENDINGS = b"com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|tech|cloud|online|email|pro|name"
_DOMAIN = re.compile(
    rb"@(?!self\.)(?:[\w-]{1,63}\.){1,8}(?i:[a-z]{2}|%b)(?![\w@(-]|\.\w|:[\w~/])" % _ENDINGS
)
# The letter of an escape such as \n is no part of the address that follows it.
_MAILBOX = re.compile(rb"(?:\\u[0-9a-f]{4})?(?!(?<=\\)[nrt])([A-Za-z0-9][\w.+%-]*)\Z")
_NOT_AN_ADDRESS = re.compile(
    r"(?i)^(git|no-?reply|users?|you|your\w*|name|email|test)@|[@.]example\.|\.(js|ts|py|go|md)$"
)


def personal_details_in(row: bytes) -> Iterator[Found]:
    seen = set()
    for pattern in _HOMES:
        for match in pattern.finditer(row):
            if match[1] in seen:
                continue
            seen.add(match[1])
            name = match[1].decode(errors="ignore").rstrip(".-")
            # A name in capitals is a placeholder, or one of our own stand-ins.
            if name.lower() in _SHARED_NAMES or name.isupper():
                continue
            is_word = len(name) < 3 or name.lower() in _ALSO_WORDS or name.isdigit()
            yield Found(match.start(), "user", (name,), _AFTER_HOME * is_word)
    for match in _DOMAIN.finditer(row):
        before = row[max(match.start() - 72, 0) : match.start()]
        mailbox = _MAILBOX.search(before)
        # A URL's user and password stand before an @ too.
        if mailbox and not re.search(rb'//[^ /\\"]*\Z', before):
            address = (mailbox[1] + match[0]).decode()
            if not _NOT_AN_ADDRESS.search(address):
                yield Found(match.start(), "email", (address,))
