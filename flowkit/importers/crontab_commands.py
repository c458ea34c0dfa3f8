"""Separates a crontab line's command from what may stand before it: a user, and cron's flags."""

import re
import shutil
from typing import NamedTuple

_FLAGS = re.compile(r"(?:-[nqs]+\s+)+")
_USER = re.compile(
    r"(?P<user>[a-z_][\w.-]*(?::[\w.-]+)?)\s+(?P<rest>(?P<next>[^\s<>|&;#]+).*)", re.I
)
_SCRIPT = re.compile(r".*\.(?:sh|bash|py|pl|rb|php|js|exe)")
_VALUE = r"(?:[*?]|\d+[LW]?|L|(?:sun|mon|tue|wed|thu|fri|sat)L?)"
_TIME_FIELD = re.compile(rf"{_VALUE}(?:[-,/#~]{_VALUE})*(?:\s|$)", re.I)
_ACCOUNTS = re.compile("root|www-data|nobody|apache|daemon|ubuntu|ec2-user")
_ACCOUNTS_AND_PROGRAMS = re.compile("backup|git|mail|man|mysql|nginx|postgres|sync")
# The shell's own words, and programs that are common in crontabs but may not be installed here.
_PROGRAMS = re.compile(
    "cd|command|echo|eval|exec|exit|export|for|if|printf|set|source|test|time|ulimit|umask|while"
    "|bash|sh|zsh|env|flock|ionice|nice|nohup|run-parts|su|sudo|timeout|chronic|cronic|sleep"
    r"|(?:python|php|perl|ruby)[\d.]*|node|java|npm|npx|bundle|uv|poetry|make|wp|drush|flowkit"
    "|aws|borg|certbot|curl|docker|find|gcloud|kubectl|logrotate|mysqldump|pg_dump|podman|psql"
    "|rclone|restic|rsync|service|ssh|systemctl|tar|wget"
)


class CronCommand(NamedTuple):
    text: str
    flags: str
    """The letters of -n, -q and -s, which the BSDs' crons and cronie take."""
    todos: list[str]


def names_a_user(written: str) -> bool:
    """Whether this surely begins with a user, as the lines of a system crontab do."""
    found = _USER.fullmatch(written)
    if not found or found["next"].startswith("-"):
        return False
    if _ACCOUNTS_AND_PROGRAMS.fullmatch(found["user"]):
        return "bin/" in found["next"] or bool(_PROGRAMS.fullmatch(found["next"]))
    return bool(_ACCOUNTS.fullmatch(found["user"]))


def read_command(written: str, has_users: bool) -> CronCommand:
    """`written` is all that follows the five time fields."""
    text, flags, todos = written, "", []
    user = _USER.fullmatch(text)
    if user and has_users:
        text = user["rest"]
        todos.append(f'cron ran this as "{user["user"]}". Run the flow as that user, or use sudo.')
    elif user and _may_be_a_user(user["user"], user["rest"]):
        advice = "If it is a user, take it out of the script, and run the flow as that user."
        todos.append(f'"{user["user"]}" may be a program, or a user in a system crontab. {advice}')
    if found := _FLAGS.match(text):
        text, flags = text[found.end() :], re.sub(r"[-\s]", "", found[0])
    if text.startswith("-"):
        todos.append(f'"{text.split()[0]}" is no program. Take it out of the script.')
    elif _TIME_FIELD.match(text):
        advice = "Take it out of the script, and correct the Scheduler's cron and dialect."
        todos.append(f'"{text.split()[0]}" looks like a sixth time field. {advice}')
    return CronCommand(text, flags, todos)


def _may_be_a_user(word: str, rest: str) -> bool:
    if _PROGRAMS.fullmatch(word) or _SCRIPT.fullmatch(word) or _TIME_FIELD.match(word):
        return False
    if _ACCOUNTS.fullmatch(word):
        return True
    if rest.startswith("-"):
        return bool(re.match(r"-[nqs]+\s+\S*/", rest)) and not shutil.which(word)
    if _ACCOUNTS_AND_PROGRAMS.fullmatch(word):
        return word not in ("git", "mysql") or "/" in rest.split()[0]
    return not (re.match(r"\d+[<>]", rest) or shutil.which(word))
