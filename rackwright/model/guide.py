"""The `guide:` and `mail:` sections: what researchers are told."""

import re
from typing import Annotated

from rackwright.common.errors import BadValueError
from rackwright.model.people import Email
from rackwright.model.values import Count, HostAddress, Line, PortNumber, Scalar, Section, one_of

GUIDE_FOLDER = "/usr/local/share/cluster-guide"
MAIL_PROGRAM = "/usr/local/lib/rackwright/send-mail"


def _parse_paragraphs(text: str) -> str:
    if re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text):
        raise BadValueError("the text holds a control character", "delete it")
    return text


Paragraphs = Annotated[str, Scalar(_parse_paragraphs)]


class Guide(Section):
    """The site's own additions to the guide that researchers get."""

    help: Paragraphs = ""
    """The guide's text on where to get help, in Markdown."""
    terms: Paragraphs = ""
    """The site's terms of use for the guide, in Markdown."""
    port: PortNumber | None = None
    """A TCP port on which the login nodes serve the guide, such as 8600. They listen only on
    loopback, so users reach it with `ssh -L`. By default it is not served.
    """


class Mail(Section):
    """The SMTP server through which the head sends welcomes, job mail and alerts."""

    server: HostAddress | None = None
    """The host name or address of the SMTP server, such as smtp.example.org. Without it, no mail is
    sent.
    """
    port: Count = 587
    """The TCP port of the SMTP server. The default is 587."""
    encryption: Annotated[str, one_of("encryption", ("starttls", "tls", "none"))] = "starttls"
    """How the connection to the SMTP server is encrypted: `starttls`, `tls` or `none`. The default
    is `starttls`.
    """
    sender: Email | None = None
    """The address that the cluster's mail comes from, such as cluster@example.org."""
    login: Line | None = None
    """The user name with which the head logs in to the SMTP server. Its password is the secret
    mail_password. Without it, the head does not log in.
    """
