"""The `guide:` and `mail:` sections: what researchers are told."""

import re
from typing import Annotated

from rackwright.common.errors import BadValueError
from rackwright.model.people import Email
from rackwright.model.values import Count, HostAddress, Line, Port, Scalar, Section, one_of

GUIDE_FOLDER = "/usr/local/share/cluster-guide"
MAIL_PROGRAM = "/usr/local/lib/rackwright/send-mail"


def _parse_paragraphs(text: str) -> str:
    if re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text):
        raise BadValueError("the text holds a control character", "delete it")
    return text


Paragraphs = Annotated[str, Scalar(_parse_paragraphs)]


class Guide(Section):
    help: Paragraphs = ""
    """Where to get help, in Markdown."""
    terms: Paragraphs = ""
    """The terms of use, in Markdown."""
    port: Port | None = None
    """Serves the guide on the login nodes' loopback, for `ssh -L`."""


class Mail(Section):
    server: HostAddress | None = None
    """The SMTP server through which the head sends welcomes and job mail."""
    port: Count = 587
    encryption: Annotated[str, one_of("encryption", ("starttls", "tls", "none"))] = "starttls"
    sender: Email | None = None
    login: Line | None = None
    """Its password is the secret mail_password."""
